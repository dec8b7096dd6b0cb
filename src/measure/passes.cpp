#include "measure/passes.h"

#include <algorithm>

#include "base/scratch.h"
#include "base/sha256.h"
#include "measure/extreme_positions.h"
#include "measure/numbers.h"
#include "measure/repeats.h"
#include "measure/survey.h"
#include "runtime/parallel.h"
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

}  // namespace stfs
