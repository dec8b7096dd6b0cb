// Each block is measured in two passes while it is in the first-level cache, so a large mean costs
// the deviation no digits.
#include "tensor/kernels/statistics.h"

#include <algorithm>
#include <cmath>
#include <tuple>

#include "base/bytes.h"
#include "tensor/kernels/convert.h"

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace stfs::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

using Doubles = hn::ScalableTag<double>;

struct FirstPass {
  double sum, min, max;
  uint64_t zeros;
};

// Two vectors a round, since each operation must wait for the last on the same accumulator.
FirstPass first_pass(const double* values, size_t count) {
  const Doubles d;
  const hn::RebindToSigned<Doubles> counters;
  const size_t lanes = hn::Lanes(d);
  auto sum = hn::Zero(d);
  auto min = hn::Set(d, values[0]);
  auto max = min;
  auto zeros = hn::Zero(counters);
  const auto minus_one_if_zero = [&](auto v) HWY_ATTR {
    return hn::BitCast(counters, hn::VecFromMask(d, hn::Eq(v, hn::Zero(d))));
  };
  size_t i = 0;
  for (; i + 2 * lanes <= count; i += 2 * lanes) {
    const auto a = hn::Load(d, values + i);
    const auto b = hn::Load(d, values + i + lanes);
    sum = hn::Add(sum, hn::Add(a, b));
    min = hn::Min(min, hn::Min(a, b));
    max = hn::Max(max, hn::Max(a, b));
    zeros = hn::Sub(zeros, hn::Add(minus_one_if_zero(a), minus_one_if_zero(b)));
  }
  FirstPass pass{hn::GetLane(hn::SumOfLanes(d, sum)), hn::GetLane(hn::MinOfLanes(d, min)),
                 hn::GetLane(hn::MaxOfLanes(d, max)),
                 static_cast<uint64_t>(hn::GetLane(hn::SumOfLanes(counters, zeros)))};
  for (; i < count; ++i) {
    pass = {pass.sum + values[i], std::min(pass.min, values[i]), std::max(pass.max, values[i]),
            pass.zeros + (values[i] == 0 ? 1 : 0)};
  }
  return pass;
}

double sum_squared_deviations(const double* values, size_t count, double mean) {
  const Doubles d;
  const size_t lanes = hn::Lanes(d);
  const auto centre = hn::Set(d, mean);
  auto sum = hn::Zero(d);
  size_t i = 0;
  for (; i + 2 * lanes <= count; i += 2 * lanes) {
    const auto a = hn::Sub(hn::Load(d, values + i), centre);
    const auto b = hn::Sub(hn::Load(d, values + i + lanes), centre);
    sum = hn::Add(sum, hn::MulAdd(a, a, hn::Mul(b, b)));
  }
  double total = hn::GetLane(hn::SumOfLanes(d, sum));
  for (; i < count; ++i) total += (values[i] - mean) * (values[i] - mean);
  return total;
}

// Counts the values that are not finite, and moves the others to the front.
void remove_nonfinite(double* values, Statistics& statistics) {
  size_t kept = 0;
  for (size_t i = 0; i < statistics.count; ++i) {
    if (std::isfinite(values[i])) {
      values[kept++] = values[i];
      continue;
    }
    ++(std::isnan(values[i]) ? statistics.nan : statistics.inf);
    if (!statistics.first_nonfinite) statistics.first_nonfinite = i;
  }
}

void measure_block(double* values, size_t count, Statistics& statistics) {
  statistics.count = count;
  FirstPass pass = first_pass(values, count);
  if (!std::isfinite(pass.sum)) {
    remove_nonfinite(values, statistics);
    count = statistics.finite();
    if (count == 0) return;
    pass = first_pass(values, count);
  }
  statistics.zeros = pass.zeros;
  statistics.min = pass.min;
  statistics.max = pass.max;
  if (pass.min == pass.max) {
    statistics.mean = pass.min;
    return;
  }

  // Where squares would overflow or vanish, a power of two brings the values near 1.
  long double scale = 1;
  if (const double largest = std::max(-pass.min, pass.max); largest > 1e140 || largest < 1e-140) {
    const int exponent = std::ilogb(largest);
    for (size_t i = 0; i < count; ++i) values[i] = std::scalbn(values[i], -exponent);
    pass.sum = first_pass(values, count).sum;
    scale = std::scalbn(scale, exponent);
  }
  const double mean = pass.sum / static_cast<double>(count);
  statistics.mean = mean * scale;
  statistics.squared_deviations = sum_squared_deviations(values, count, mean) * scale * scale;
}

// Without their signs, the bits of floats are ordered as their magnitudes are, with NaN on top.
template <class Bits>
Bits largest_bits(const std::byte* elements, size_t count) {
  constexpr Bits without_sign = std::numeric_limits<Bits>::max();
  const hn::ScalableTag<Bits> d;
  auto top = hn::Zero(d);
  size_t i = 0;
  for (; i + hn::Lanes(d) <= count; i += hn::Lanes(d)) {
    const auto next = hn::LoadU(d, reinterpret_cast<const Bits*>(elements) + i);
    top = hn::Max(top, hn::And(next, hn::Set(d, without_sign)));
  }
  Bits largest = hn::GetLane(hn::MaxOfLanes(d, top));
  for (; i < count; ++i)
    largest = std::max<Bits>(largest, load<Bits>(elements + i * sizeof(Bits)) & without_sign);
  return largest;
}

int32_t largest_bits_of_width(size_t width, const std::byte* elements, size_t count) {
  return width == 2 ? largest_bits<int16_t>(elements, count)
                    : largest_bits<int32_t>(elements, count);
}

}  // namespace
}  // namespace stfs::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stfs {

HWY_EXPORT(measure_block);
HWY_EXPORT(largest_bits_of_width);

namespace {

// A double would round 64-bit integers.
template <class Integer>
void find_exact_range(const std::byte* elements, size_t count, Statistics& statistics) {
  auto min = load<Integer>(elements);
  auto max = min;
  for (size_t i = 1; i < count; ++i) {
    const auto value = load<Integer>(elements + i * sizeof(Integer));
    min = std::min(min, value);
    max = std::max(max, value);
  }
  statistics.min = min;
  statistics.max = max;
}

}  // namespace

double Statistics::standard_deviation() const {
  return static_cast<double>(std::sqrt(squared_deviations / finite()));
}

long double Statistics::norm() const {
  return std::sqrt(squared_deviations + mean * mean * finite());
}

void Sightings::append(const Sightings& next, uint64_t offset) {
  for (uint64_t i = 0; i < next.count && count + i < batch_starts.size(); ++i)
    batch_starts[count + i] = offset + next.batch_starts[i];
  count += next.count;
}

void Statistics::append(const Statistics& next) {
  if (next.finite() > 0) {
    const long double share = static_cast<long double>(next.finite()) / (finite() + next.finite());
    const long double shift = next.mean - mean;
    squared_deviations += next.squared_deviations + shift * shift * share * finite();
    mean += shift * share;
    if (next.min < min) std::tie(min, min_seen.count) = std::pair(next.min, 0);
    if (next.max > max) std::tie(max, max_seen.count) = std::pair(next.max, 0);
    if (next.min == min) min_seen.append(next.min_seen, count);
    if (next.max == max) max_seen.append(next.max_seen, count);
  }
  if (!first_nonfinite && next.first_nonfinite) first_nonfinite = count + *next.first_nonfinite;
  count += next.count;
  nan += next.nan;
  inf += next.inf;
  zeros += next.zeros;
}

Statistics measure(Dtype dtype, const std::byte* elements, size_t count) {
  constexpr size_t block = Sightings::batch_length;
  HWY_ALIGN_MAX double values[block];
  Statistics total;
  for (size_t done = 0; done < count; done += block) {
    const size_t taken = std::min(block, count - done);
    const std::byte* stored = elements + done * width_of(dtype);
    convert(dtype, stored, Dtype::f64, reinterpret_cast<std::byte*>(values), taken);
    Statistics part;
    HWY_DYNAMIC_DISPATCH(measure_block)(values, taken, part);
    if (dtype == Dtype::i64) find_exact_range<int64_t>(stored, taken, part);
    if (dtype == Dtype::u64) find_exact_range<uint64_t>(stored, taken, part);
    part.min_seen.count = part.max_seen.count = 1;
    total.append(part);
  }
  return total;
}

double peak_of(Dtype dtype, const std::byte* elements, size_t count) {
  const int64_t bits =
      HWY_DYNAMIC_DISPATCH(largest_bits_of_width)(width_of(dtype), elements, count);
  return static_cast<double>(value_at(dtype, reinterpret_cast<const std::byte*>(&bits)));
}

long double value_at(Dtype dtype, const std::byte* element) {
  if (dtype == Dtype::i64) return load<int64_t>(element);
  if (dtype == Dtype::u64) return load<uint64_t>(element);
  double value = 0;
  convert(dtype, element, Dtype::f64, reinterpret_cast<std::byte*>(&value), 1);
  return value;
}

}  // namespace stfs
#endif
