#include "measure/repeats.h"

#include <algorithm>

#include "measure/numbers.h"

namespace stfs {
namespace {

// Weighing takes 16 bytes for each element of the range, and is much slower than measuring.
constexpr uint64_t longest_range = uint64_t{1} << 22;
constexpr uint64_t least_gain = 64;

// How a layout shows one stored element.
struct Showing {
  uint64_t times = 0;
  uint64_t first = 0;  // The lowest row-major index, if it is shown at all.
};

// For each element of the range, built from the last axis outwards. An axis of n positions, `step`
// apart, turns the times into sums over a window of n of them. An element is first shown at the
// lowest position of that axis from which the later axes reach it.
std::vector<Showing> showings_of(const Layout& layout, uint64_t length) {
  std::vector<Showing> all(length);
  all[0].times = 1;
  uint64_t slice = 1;
  for (size_t k = layout.rank(); k-- > 0; slice *= layout.axes()[k].size()) {
    const uint64_t step = layout.axes()[k].pace();
    if (step == 0) continue;  // It has one position.
    for (uint64_t i = step; i < length; ++i) {
      if (all[i].times == 0) all[i].first = all[i - step].first + slice;
      all[i].times += all[i - step].times;
    }
    const uint64_t window = step * layout.axes()[k].size();
    for (uint64_t i = length; i-- > window;) all[i].times -= all[i - window].times;
  }
  return all;
}

}  // namespace

Tensor without_broadcasts(Tensor tensor) {
  for (size_t axis = 0; axis < tensor.layout.rank(); ++axis) {
    if (is_broadcast(tensor.layout.axes()[axis])) collapse_axis(tensor.layout, axis);
  }
  return tensor;
}

std::optional<Tensor> stored_range(const Tensor& tensor) {
  const Layout& layout = tensor.layout;
  if (layout.count() < least_gain) return std::nullopt;
  int64_t start = layout.offset();
  uint64_t length = 1;
  for (const Axis& axis : layout.axes()) {
    if (axis.run_count() != 1 || axis.run(0).step < 0) return std::nullopt;
    start += axis.run(0).start;
    length += (axis.size() - 1) * axis.pace();
  }
  if (length > longest_range || length > layout.count() / least_gain) return std::nullopt;
  Tensor range = tensor;
  range.layout = Layout::row_major(Shape{start + length});
  const Run shown{start, length, 1};
  range.layout.select(0, {&shown, 1});
  return range;
}

Statistics statistics_by_weight(const Tensor& tensor, const Tensor& range) {
  const std::vector<Showing> showings = showings_of(tensor.layout, range.layout.count());
  const Numbers numbers(range);
  const uint64_t per_element = numbers.count() / showings.size();
  Statistics total;
  using Place = std::pair<long double, uint64_t>;
  Place lowest{INFINITY, 0}, highest = lowest;
  uint64_t first_nonfinite = UINT64_MAX;
  numbers.for_each(0, numbers.count(), [&](uint64_t index, const std::byte* number) {
    const auto [times, first] = showings[index / per_element];
    if (times == 0) return;
    Statistics one = measure(numbers.dtype(), number, 1);
    if (one.first_nonfinite) first_nonfinite = std::min(first_nonfinite, first * per_element);
    lowest = std::min(lowest, {one.min, first});
    highest = std::min(highest, {-one.max, first});
    one.repeat(times);
    total.append(one);
  });
  if (total.first_nonfinite) total.first_nonfinite = first_nonfinite;
  total.min_seen = {{lowest.second}, 1};
  total.max_seen = {{highest.second}, 1};
  return total;
}

}  // namespace stfs
