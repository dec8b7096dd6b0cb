#include "measure/passes.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/sha256.h"
#include "measure/numbers.h"
#include "measure/survey.h"
#include "tensor/kernels/statistics.h"
#include "view/tensor.h"
#include "view/tensor_content.h"

namespace stfs {
namespace {

// Layouts that show a stored element many times. With strides of zero (torch's `expand`) or strides
// that overlap (`unfold`), a few bytes can stand for a terabyte. A pass that needs no order should
// cost what is stored, not what is shown.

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

Tensor without_broadcasts(Tensor tensor) {
  for (size_t axis = 0; axis < tensor.layout.rank(); ++axis) {
    if (is_broadcast(tensor.layout.axes()[axis])) collapse_axis(tensor.layout, axis);
  }
  return tensor;
}

// The stored elements from the first that `tensor` shows to the last, as a vector. Gives nothing
// unless that is much shorter than the tensor, and every axis is one run forwards.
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

// The statistics of the Numbers of a tensor without broadcasts, from those of its stored range.
// Each of their sightings is the row-major index of the first element that has the value.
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

Statistics measure_all(const Tensor& tensor) {
  const Numbers numbers(in_storage_order(tensor));
  const auto measure_part = [&](const SurveyPart& part) {
    return numbers.measure(part.first, part.count);
  };
  Statistics total;
  survey<Statistics>(
      1, [&](size_t) { return numbers.count(); }, measure_part,
      [&](size_t, const Statistics& result) { total = result; });
  locate_first_nonfinite(total, tensor);
  return total;
}

// The statistics of the shortest start of the tensor that `is_enough` accepts.
Statistics measure_until(const Tensor& tensor, FunctionRef<bool(const Statistics&)> is_enough) {
  const Numbers numbers(tensor);
  Statistics start;
  while (!is_enough(start) && start.count < numbers.count()) {
    start.append(
        numbers.measure(start.count, std::min(Numbers::per_read, numbers.count() - start.count)));
  }
  return start;
}

Shape first_position(long double value, Sightings seen, const Tensor& tensor, AxisOrder order) {
  // A value that is met this often is also met early in the tensor's own order, as a rule.
  if (!std::ranges::is_sorted(order) && seen.count > seen.batch_starts.size()) {
    const Statistics start = measure_until(
        tensor, [&](const Statistics& s) { return s.min == value || s.max == value; });
    seen = start.min == value ? start.min_seen : start.max_seen;
    std::ranges::sort(order);
  }
  if (std::ranges::is_sorted(order)) seen.count = 1;

  Tensor passed = tensor;
  passed.layout.permute(order);
  const Numbers numbers(passed);
  std::optional<Shape> first;
  for (const uint64_t start : std::span(seen.batch_starts).first(seen.count)) {
    const uint64_t count = std::min(Sightings::batch_length, numbers.count() - start);
    numbers.for_each(start, count, [&](uint64_t index, const std::byte* number) {
      if (value_at(numbers.dtype(), number) != value) return;
      Shape position = position_in_pass(index, tensor, order);
      if (!first || position < *first) first = std::move(position);
    });
  }
  if (!first) fail(EIO, "{} changed while it was being read", tensor.source().path());
  return *first;
}

}  // namespace

std::string sha256_of(const Tensor& tensor) {
  const TensorContent content(tensor);
  Sha256 hash;
  scan(content, 0, content.size(), [&](Bytes piece) { hash.add(piece); });
  return hash.finish_hex();
}

Tensor in_storage_order(Tensor tensor) {
  if (tensor.has_values()) tensor.layout.permute(tensor.layout.storage_order());
  return tensor;
}

bool repeats_elements(const Tensor& tensor) {
  return std::ranges::any_of(tensor.layout.axes(), is_broadcast) || stored_range(tensor);
}

bool overlap_identically(const Tensor& a, const Tensor& b) {
  const std::optional<Tensor> a_range = stored_range(a);
  const std::optional<Tensor> b_range = a_range ? stored_range(b) : std::nullopt;
  const auto step = [](const Axis& axis) { return axis.run(0).step; };
  return b_range && a.dtype() == b.dtype() && !is_packed(a.dtype()) &&
         std::ranges::equal(a.layout.axes(), b.layout.axes(), {}, step, step) &&
         sha256_of(*a_range) == sha256_of(*b_range);
}

Statistics statistics_of(const Tensor& tensor) {
  if (tensor.layout.count() == 0) return {};
  const Tensor distinct = without_broadcasts(tensor);
  const std::optional<Tensor> range = stored_range(distinct);
  Statistics total = range ? statistics_by_weight(distinct, *range) : measure_all(distinct);
  total.repeat(tensor.layout.count() / distinct.layout.count());
  if (total.first_nonfinite) {
    total.first_nonfinite = number_at(position_of_number(*total.first_nonfinite, distinct), tensor);
  }
  return total;
}

Shape position_in_pass(uint64_t index, const Tensor& tensor, const AxisOrder& order) {
  Layout passed = tensor.layout;
  passed.permute(order);
  const Shape in_pass = position_of(index, passed.shape());
  Shape position(order.size());
  for (size_t i = 0; i < order.size(); ++i) position[order[i]] = in_pass[i];
  return position;
}

Extremes locate_extremes(const Statistics& statistics, const Tensor& tensor) {
  const Tensor distinct = without_broadcasts(tensor);
  if (!stored_range(distinct))
    return locate_extremes(statistics, distinct, distinct.layout.storage_order());
  return {position_of(statistics.min_seen.batch_starts[0], distinct.layout.shape()),
          position_of(statistics.max_seen.batch_starts[0], distinct.layout.shape())};
}

Extremes locate_extremes(const Statistics& statistics, const Tensor& tensor,
                         const AxisOrder& order) {
  return {first_position(statistics.min, statistics.min_seen, tensor, order),
          first_position(statistics.max, statistics.max_seen, tensor, order)};
}

void locate_first_nonfinite(Statistics& statistics, const Tensor& tensor) {
  if (!statistics.first_nonfinite || std::ranges::is_sorted(tensor.layout.storage_order())) return;
  const auto has_one = [](const Statistics& start) { return start.first_nonfinite.has_value(); };
  statistics.first_nonfinite = measure_until(tensor, has_one).first_nonfinite;
}

}  // namespace stfs
