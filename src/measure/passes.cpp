#include "measure/passes.h"

#include <algorithm>

#include "base/error.h"
#include "base/sha256.h"
#include "measure/numbers.h"
#include "measure/repeats.h"
#include "measure/survey.h"
#include "view/tensor_content.h"

namespace stfs {
namespace {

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
