#include "view/steps.h"

#include <algorithm>

#include "base/checked.h"
#include "base/error.h"

namespace stfs {
namespace {

// Joins can repeat elements; these limits keep a short name from making a vast file. A list in a
// file is not short, and may repeat an element once for each line.
constexpr uint64_t max_growth = 64;
constexpr uint64_t always_allowed_elements = 1'000'000;

// Turns the terms on one axis into runs of positions.
struct TermResolver {
  size_t axis;
  Integer length;

  static Run run(Integer start, Integer count, Integer step) {
    return {static_cast<int64_t>(start), static_cast<uint64_t>(count),
            count > 1 ? static_cast<int64_t>(step) : 1};
  }

  Run operator()(const Position& position) const {
    if (position.index < -length || position.index >= length) {
      fail(ERANGE, "{} {} is outside axis {}, which has {}", axis == 0 ? "row" : "position",
           position.index, axis, length);
    }
    return run(position.index < 0 ? position.index + length : position.index, 1, 1);
  }

  Run operator()(const Range& range) const {
    const Integer step = range.step.value_or(1);
    if (step == 0) fail(EINVAL, "the step on axis {} is 0", axis);
    const Integer lowest = step > 0 ? 0 : -1;
    const Integer highest = lowest + length;
    const auto clamp = [&](std::optional<Integer> bound, Integer otherwise) {
      return bound ? std::clamp(*bound < 0 ? *bound + length : *bound, lowest, highest) : otherwise;
    };
    const Integer start = clamp(range.start, step > 0 ? lowest : highest);
    const Integer stop = clamp(range.stop, step > 0 ? highest : lowest);
    const Integer distance = step > 0 ? stop - start : start - stop;
    return run(start, distance > 0 ? (distance - 1) / (step > 0 ? step : -step) + 1 : 0, step);
  }

  Run operator()(const Part& part) const {
    if (part.total <= 0 || length % part.total != 0) {
      fail(EINVAL, "axis {} has {}, which does not split into {} equal parts", axis, length,
           part.total);
    }
    if (part.number < 0 || part.number >= part.total) {
      fail(ERANGE, "part {} is outside axis {}, whose parts are 0 to {}", part.number, axis,
           part.total - 1);
    }
    const Integer share = length / part.total;
    return run(part.number * share, share, 1);
  }
};

struct StepApplier {
  Tensor& tensor;
  ListReader* lists;
  uint64_t& allowed_growth;

  void add_listed(const ListFile& file, const TermResolver& resolver,
                  std::vector<Run>& positions) const {
    if (lists == nullptr) {
      fail(EINVAL,
           "a name in a mount never reads a file; [@FILE] is for safetensors-fs cat and view=");
    }
    const std::span<const ListedPosition> listed = lists->read(file.path);
    positions.reserve(positions.size() + listed.size());
    for (const auto& [index, line] : listed) {
      try {
        positions.push_back(resolver(Position{index}));
      } catch (const Error& error) {
        fail(error.code(), "{}, line {}: {}", file.path, line, error.what());
      }
    }
    allowed_growth = checked_multiply(allowed_growth, listed.size() + 1).value_or(max_size);
  }

  void operator()(const Index& index) const {
    Layout& layout = tensor.layout;
    const size_t rank = layout.rank();
    const size_t given = std::count_if(index.axes.begin(), index.axes.end(),
                                       [](const AxisIndex& item) { return !item.terms.empty(); });
    if (given > rank) fail(EINVAL, "too many axes: the index has {}, the array {}", given, rank);

    size_t axis = 0;
    size_t shown = 0;  // The same axis, among those that are left or new.
    for (const AxisIndex& item : index.axes) {
      if (item.is_ellipsis()) {
        axis += rank - given;
        shown += rank - given;
        continue;
      }
      if (item.is_new_axis) {
        layout.insert_axis(shown++);
        continue;
      }
      const TermResolver resolver{axis, layout.axes()[shown].size()};
      std::vector<Run> positions;
      const auto add = [&]<class Kind>(const Kind& term) {
        if constexpr (std::is_same_v<Kind, ListFile>) {
          add_listed(term, resolver, positions);
        } else {
          positions.push_back(resolver(term));
        }
      };
      for (const Term& term : item.terms) std::visit(add, term);
      if (item.keeps_axis) {
        layout.select(shown++, positions);
      } else {
        layout.pick(shown, positions[0].start);
      }
      ++axis;
    }
  }

  void operator()(const Transpose& /*step*/) const { tensor.layout.reverse_axes(); }
  void operator()(const Conversion& step) const { tensor.convert_to(step.target); }
  void operator()(const Reduction& step) const { tensor = reduce_last_axis(tensor, step.fold); }
  void operator()(const BigEndian& /*step*/) const {
    if (is_block_type(tensor.dtype()))
      fail(EINVAL, "blocks have no byte order; convert first, as in NAME.f32.be");
    tensor.big_endian = true;
  }
};

bool is_whole_blocks(const Tensor& tensor) {
  return !is_packed(tensor.dtype()) || tensor.layout.in_bytes(block_of(tensor.dtype()));
}

[[noreturn]] void refuse_part(const Tensor& tensor) {
  const Dtype dtype = tensor.dtype();
  const char* advice = tensor.has_values() ? "; convert first, as in NAME.f32[1]" : "";
  if (is_block_type(dtype)) {
    fail(EINVAL, "that part of a {} tensor is not whole blocks of {}{}", code_of(dtype),
         block_of(dtype).elements, advice);
  }
  fail(EINVAL, "that part of a {}-bit tensor is not whole bytes{}", bits_of(dtype), advice);
}

}  // namespace

Tensor apply_steps(Tensor tensor, std::span<const Step> steps, ListReader* lists) {
  const uint64_t original = tensor.layout.count();
  uint64_t allowed_growth = max_growth;
  const auto limit_growth = [&] {
    const uint64_t count = tensor.layout.count();
    if (count > always_allowed_elements && divide_up(count, allowed_growth) > original) {
      fail(EFBIG, "the view has {} elements, more than {} times the tensor's {}", count,
           allowed_growth, original);
    }
  };
  for (size_t i = 0; i < steps.size(); ++i) {
    if (std::holds_alternative<Reduction>(steps[i])) limit_growth();
    // Blocks cannot be transposed, but `.T.amax` wants only their values.
    if (is_packed(tensor.dtype()) && std::holds_alternative<Transpose>(steps[i]) &&
        has_step<Reduction>(steps.subspan(i))) {
      tensor.convert_to(Dtype::f32);
    }
    std::visit(StepApplier{tensor, lists, allowed_growth}, steps[i]);
    if (!is_whole_blocks(tensor)) refuse_part(tensor);
  }
  limit_growth();
  return tensor;
}

uint64_t row_count(const Tensor& tensor) {
  if (tensor.layout.rank() == 0) return 0;
  const uint64_t rows = tensor.layout.axes()[0].size();
  // Rows are evenly spaced, so the first two speak for all.
  for (uint64_t i = 0; is_packed(tensor.dtype()) && i < std::min<uint64_t>(rows, 2); ++i) {
    Tensor row = tensor;
    row.layout.pick(0, i);
    if (!is_whole_blocks(row)) return 0;
  }
  return rows;
}

}  // namespace stfs
