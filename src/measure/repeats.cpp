#include "measure/repeats.h"

#include <algorithm>

#include "measure/numbers.h"
#include "runtime/parallel.h"

namespace stfs {
namespace {

// Weighing takes 8 bytes for each element of the range, and is much slower than measuring.
constexpr uint64_t longest_range = uint64_t{1} << 22;
constexpr uint64_t least_gain = 64;

// How many positions show each element of the range. An axis of n positions, `step` apart, turns
// the weights into sums over a window of n of them.
std::vector<uint64_t> weights_of(const Layout& layout, uint64_t length) {
  std::vector<uint64_t> weights(length);
  weights[0] = 1;
  for (const Axis& axis : layout.axes()) {
    const uint64_t step = axis.pace();
    if (step == 0) {
      for (uint64_t& weight : weights) weight *= axis.size();
      continue;
    }
    const uint64_t window = step * axis.size();
    for (uint64_t i = step; i < length; ++i) weights[i] += weights[i - step];
    for (uint64_t i = length; i-- > window;) weights[i] -= weights[i - window];
  }
  return weights;
}

// The row-major index at which the layout first shows a marked element of the range.
// Going backwards, `reachable[k][e]` says whether axes k and later lead from `e` to a marked one.
uint64_t first_showing(const Layout& layout, std::vector<bool> marked) {
  const size_t length = marked.size();
  std::vector<std::vector<bool>> reachable(layout.rank() + 1);
  reachable.back() = std::move(marked);
  std::vector<uint32_t> steps_to_next(length);
  for (size_t k = layout.rank(); k-- > 0;) {
    const uint64_t step = layout.axes()[k].pace();
    const uint64_t count = layout.axes()[k].size();
    reachable[k] = reachable[k + 1];
    for (size_t e = length; step > 0 && e-- > 0;) {
      steps_to_next[e] = reachable[k][e]     ? 0
                         : e + step < length ? steps_to_next[e + step] + 1
                                             : longest_range;
      reachable[k][e] = steps_to_next[e] < count;
    }
  }
  uint64_t index = 0;
  uint64_t element = 0;
  for (size_t k = 0; k < layout.rank(); ++k) {
    index *= layout.axes()[k].size();
    for (; !reachable[k + 1][element]; element += layout.axes()[k].pace()) ++index;
  }
  return index;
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
  const uint64_t length = range.layout.count();
  const std::vector<uint64_t> weights = weights_of(tensor.layout, length);
  const Numbers numbers(range);
  const uint64_t per_element = numbers.count() / length;
  const size_t width = width_of(numbers.dtype());
  std::vector<std::byte> buffer(Numbers::per_read * width);
  std::vector<bool> is_nonfinite(length);
  Statistics total;
  for (uint64_t done = 0; done < numbers.count(); done += Numbers::per_read) {
    Cancellation::check();
    const uint64_t count = std::min(Numbers::per_read, numbers.count() - done);
    const Bytes piece = numbers.read(done, count, buffer);
    for (uint64_t i = 0; i < count; ++i) {
      const uint64_t element = (done + i) / per_element;
      if (weights[element] == 0) continue;
      Statistics one = measure(numbers.dtype(), &piece[i * width], 1);
      if (one.first_nonfinite) is_nonfinite[element] = true;
      one.repeat(weights[element]);
      total.append(one);
    }
  }
  if (total.first_nonfinite) {
    total.first_nonfinite = first_showing(tensor.layout, std::move(is_nonfinite)) * per_element;
  }
  return total;
}

uint64_t first_by_weight(long double value, const Tensor& tensor, const Tensor& range) {
  const Numbers numbers(range);
  std::vector<bool> has_value(numbers.count());
  numbers.find_each(value, 0, numbers.count(), [&](uint64_t index) { has_value[index] = true; });
  return first_showing(tensor.layout, std::move(has_value));
}

}  // namespace stfs
