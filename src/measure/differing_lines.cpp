#include "measure/differing_lines.h"

#include <numeric>

#include "tensor/kernels/fold.h"

namespace stfs {

Lines Lines::all(uint64_t count) {
  Lines lines{.count = count};
  std::iota(lines.listed.begin(), lines.listed.end(), 0);
  return lines;
}

void Lines::add(uint64_t line, double weight) {
  if (weight == 0) return;
  if (count == 0 || line != last) {
    if (count < listed.size()) listed[count] = line;
    ++count;
    last = line;
    last_weight = 0;
  }
  last_weight += weight;
  if (last_weight > heaviest_weight)
    std::tie(heaviest, heaviest_weight) = std::tie(last, last_weight);
}

void Lines::append(const Lines& next) {
  if (next.count == 0) return;
  const size_t shared = count > 0 && next.listed[0] == last ? 1 : 0;
  for (size_t i = shared; i < next.first_few().size() && count + i - shared < listed.size(); ++i)
    listed[count + i - shared] = next.listed[i];
  count += next.count - shared;
  last = next.last;
  last_weight = next.last_weight;
  if (next.heaviest_weight > heaviest_weight)
    std::tie(heaviest, heaviest_weight) = std::tie(next.heaviest, next.heaviest_weight);
}

LineTally::LineTally(const Tensor& tensor)
    : row_length_(kind_of(tensor.dtype()) == DtypeKind::complex ? 2 : 1) {
  const std::span<const Axis> axes = tensor.layout.axes();
  if (axes.size() < 2) return;
  if (axes.back().size() <= most_columns) run_length_ = row_length_ * axes.back().size();
  for (const Axis& axis : axes.subspan(1)) row_length_ *= axis.size();
}

void LineTally::add(uint64_t first, std::span<const double> gaps) {
  for (size_t done = 0; done < gaps.size();) {
    const uint64_t at = first + done;
    const uint64_t taken = std::min(gaps.size() - done, row_length_ - at % row_length_);
    std::array<double, 64> weights{};
    const size_t count =
        taken < row_length_ ? 1 : std::min((gaps.size() - done) / taken, weights.size());
    fold_rows(Fold::sum_of_squares, &gaps[done], count, taken, weights.data());
    for (size_t i = 0, row = at / row_length_; i < count; ++i) rows.add(row + i, weights[i]);
    done += count * taken;
  }

  column_weights.resize(run_length_);
  for (size_t done = 0; run_length_ > 0 && done < gaps.size();) {
    const uint64_t column = (first + done) % run_length_;
    const uint64_t taken = std::min(gaps.size() - done, run_length_ - column);
    const size_t runs = taken < run_length_ ? 1 : (gaps.size() - done) / taken;
    fold_columns(Fold::sum_of_squares, &gaps[done], {1, runs, taken}, &column_weights[column]);
    done += runs * taken;
  }
}

Lines ColumnMerger::merge(const SurveyPart& part, const Tensor& tensor, uint64_t size,
                          std::vector<double> weights) {
  if (part.count < size) {
    const std::lock_guard lock(mutex_);
    Pending& pending = pending_[part.item];
    if (pending.weights.empty()) std::swap(pending.weights, weights);
    for (size_t i = 0; i < weights.size(); ++i) pending.weights[i] += weights[i];
    pending.numbers_done += part.count;
    if (pending.numbers_done < size) return {};
    weights = std::move(pending.weights);
    pending_.erase(part.item);
  }
  const size_t per_column = kind_of(tensor.dtype()) == DtypeKind::complex ? 2 : 1;
  Lines columns;
  for (size_t i = 0; i < weights.size(); ++i) columns.add(i / per_column, weights[i]);
  return columns;
}

}  // namespace stfs
