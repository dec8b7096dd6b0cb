#include "cli/diff/comparison.h"

#include <cmath>

#include "base/checked.h"
#include "base/hash_index.h"
#include "cli/terminal/progress_bar.h"
#include "measure/compared_tensors.h"
#include "measure/numbers.h"
#include "measure/passes.h"
#include "measure/survey.h"
#include "tensor/kernels/difference.h"

namespace stfs {
namespace {

struct Name {
  Name(const Catalog& catalog, uint32_t index)
      : component(catalog.component_path(catalog[index])), tensor(catalog[index].name()) {}

  uint64_t hash() const { return random_hash(tensor, random_hash(component)); }
  bool operator==(const Name&) const = default;

  std::string_view component;
  std::string_view tensor;
};

// As far as the headers tell.
Change change_between(const Catalog& a, uint32_t i, const Catalog& b, uint32_t j) {
  if (!std::ranges::equal(a[i].shape(), b[j].shape())) return Change::reshaped;
  return a[i].dtype() == b[j].dtype() ? Change::identical : Change::retyped;
}

std::vector<Pair> pair_up(const Model& a, const Model& b) {
  HashIndex names_of_b(b.catalog.size());
  for (uint32_t j = 0; j < b.catalog.size(); ++j) {
    names_of_b.insert(Name(b.catalog, j).hash(), j, [](uint32_t) { return false; });
  }
  std::vector<Pair> pairs;
  pairs.reserve(std::max(a.catalog.size(), b.catalog.size()));
  std::vector<bool> is_paired(b.catalog.size());
  for (const uint32_t i : a.hierarchy.tensors_in_order()) {
    const Name name(a.catalog, i);
    const std::optional<uint32_t> j = names_of_b.find(
        name.hash(), [&](uint32_t other) { return Name(b.catalog, other) == name; });
    if (j) is_paired[*j] = true;
    pairs.push_back({i, j, j ? change_between(a.catalog, i, b.catalog, *j) : Change::removed});
  }
  for (const uint32_t j : b.hierarchy.tensors_in_order()) {
    if (!is_paired[j]) pairs.push_back({std::nullopt, j, Change::added});
  }
  return pairs;
}

bool have_comparable_values(const Entry& a, const Entry& b) {
  const auto is_complex = [](const Entry& e) { return kind_of(e.dtype()) == DtypeKind::complex; };
  return a.why_no_values().empty() && b.why_no_values().empty() && is_complex(a) == is_complex(b);
}

struct Differences : Difference {
  Lines rows, columns;

  void append(const Differences& next) {
    Difference::append(next);
    rows.append(next.rows);
    columns.append(next.columns);
  }
};

Differences compare_part(const ComparedTensors& operands, const SurveyPart& part,
                         ColumnMerger& merger, ProgressBar& progress) {
  const Numbers a(operands.a);
  const Numbers b(operands.b);
  Difference total;
  LineTally tally(operands.a);
  const auto add_chunk = [&](uint64_t first, uint64_t count, Bytes of_a, Bytes of_b) {
    total.append(difference_of(
        a.dtype(), of_a, b.dtype(), of_b,
        [&](uint64_t start, std::span<const double> gaps) { tally.add(first + start, gaps); }));
    progress.advance(a.bytes_under(count) + b.bytes_under(count));
  };
  read_side_by_side(a, b, part.first, part.count, add_chunk);
  if (part.count == 0) return {};
  return {total, tally.rows,
          merger.merge(part, operands.a, a.count(), std::move(tally.column_weights))};
}

// Compares what `tensor_of` gives for each side of each pair.
void compare_pairs(const Catalog& a, const Catalog& b, std::span<Pair* const> pairs,
                   FunctionRef<Tensor(const Entry&)> tensor_of, int progress_fd,
                   FunctionRef<void(Pair&, const Differences&)> finish) {
  uint64_t bytes = 0;
  for (const Pair* pair : pairs)
    bytes = checked_add(bytes, a[*pair->a].bytes() + b[*pair->b].bytes()).value_or(max_size);
  ProgressBar progress(progress_fd, bytes);
  const auto operands_of = [&](size_t i) {
    return ComparedTensors(tensor_of(a[*pairs[i]->a]), tensor_of(b[*pairs[i]->b]));
  };
  const auto size_of = [&](size_t i) { return operands_of(i).numbers_to_read(); };
  ColumnMerger merger;
  const auto measure = [&](const SurveyPart& part) {
    return compare_part(operands_of(part.item), part, merger, progress);
  };
  survey<Differences>(pairs.size(), size_of, measure,
                      [&](size_t i, const Differences& found) { finish(*pairs[i], found); });
}

float share_of_gaps(long double weight, const Difference& found) {
  const long double share = weight / found.squared_gaps;
  return found.nonfinite == 0 && share <= 1.001 ? static_cast<float>(share) : 0;
}

// The factor, if scaling A accounts for nearly all of the difference. Mere rounding must not
// count as scaling.
float factor_between(const Difference& found) {
  const long double along_a = found.a_dot_b - found.a_dot_a;
  const bool is_scaled = found.differing > 1 && found.relative() > 1e-6 &&
                         along_a * along_a > 0.98 * found.a_dot_a * found.squared_gaps;
  return is_scaled ? static_cast<float>(found.a_dot_b / found.a_dot_a) : NAN;
}

Distance distance_between(const Tensor& a, const Tensor& b, const Differences& found) {
  const ComparedTensors operands(a, b);
  const auto in_whole = [&](uint64_t index) {
    if (operands.repeats == 1) return index;
    return number_at(position_of_number(index, operands.a), a);
  };
  const size_t rank = a.layout.rank();
  const auto summary = [&](Lines lines, size_t axis) -> LineSummary {
    if (rank == 0) return {};
    const uint64_t compared = operands.a.layout.axes()[axis].size();
    const uint64_t length = a.layout.axes()[axis].size();
    if (compared < length && lines.count > 0) lines = Lines::all(length);
    return {lines.count, lines.listed, lines.heaviest, share_of_gaps(lines.heaviest_weight, found),
            axis == 0 || found.differing == 0 || compared <= LineTally::most_columns};
  };
  return {.largest = found.largest,
          .largest_index = found.largest == 0 ? 0 : in_whole(found.largest_index),
          .differing = found.differing * operands.repeats,
          .nonfinite = found.nonfinite * operands.repeats,
          .first_nonfinite = found.nonfinite == 0 ? 0 : in_whole(found.first_nonfinite),
          .cosine = found.cosine().value_or(NAN),
          .relative = static_cast<double>(found.relative()),
          .largest_share = share_of_gaps(found.largest * found.largest, found),
          .factor = factor_between(found),
          .rows = summary(found.rows, 0),
          .columns = summary(rank == 1 ? found.rows : found.columns, rank - 1)};
}

}  // namespace

Comparison compare(const Model& model_a, const Model& model_b, int progress_fd) {
  const Catalog& a = model_a.catalog;
  const Catalog& b = model_b.catalog;
  Comparison result{pair_up(model_a, model_b)};

  // Different blocks can give equal values, and some packed types give none, so their bytes decide.
  std::vector<Pair*> by_bytes;
  std::vector<Pair*> by_values;
  for (Pair& pair : result.pairs) {
    if (pair.change != Change::identical && pair.change != Change::retyped) continue;
    const Entry& entry = a[*pair.a];
    const bool has_values = have_comparable_values(entry, b[*pair.b]);
    if (pair.change == Change::identical && (is_block_type(entry.dtype()) || !has_values)) {
      by_bytes.push_back(&pair);
    } else if (has_values) {
      by_values.push_back(&pair);
    }
  }

  const auto bytes_of = [](const Entry& entry) { return entry.tensor().packed_bytes(); };
  compare_pairs(a, b, by_bytes, bytes_of, progress_fd, [&](Pair& pair, const Differences& found) {
    if (found.has_same_bits) return;
    pair.change = Change::changed;
    if (have_comparable_values(a[*pair.a], b[*pair.b])) by_values.push_back(&pair);
  });

  const auto values_of = [](const Entry& entry) { return entry.tensor(); };
  compare_pairs(a, b, by_values, values_of, progress_fd, [&](Pair& pair, const Differences& found) {
    if (pair.change == Change::identical && found.has_same_bits) return;
    if (pair.change == Change::identical) pair.change = Change::changed;
    pair.distance = result.distances.size();
    result.distances.push_back(distance_between(a[*pair.a].tensor(), b[*pair.b].tensor(), found));
  });
  return result;
}

}  // namespace stfs
