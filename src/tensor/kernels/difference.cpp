// Doubles hold every product of numbers up to 32 bits wide, so those take the vector kernel. Wider
// ones, and batches with a NaN or an infinity, go one by one through long doubles.
#include "tensor/kernels/difference.h"

#include <algorithm>
#include <cmath>

#include "tensor/kernels/convert.h"

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace stfs::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// `count` is a whole number of vectors. It leaves `largest_index` to the caller.
void compare_vectors(const double* a, const double* b, size_t count, double* gaps,
                     Difference& difference) {
  const hn::ScalableTag<double> d;
  auto a_dot_a = hn::Zero(d);
  auto a_dot_b = hn::Zero(d);
  auto b_dot_b = hn::Zero(d);
  auto squared_gaps = hn::Zero(d);
  auto largest = hn::Zero(d);
  uint64_t equal = 0;
  for (size_t i = 0; i < count; i += hn::Lanes(d)) {
    const auto x = hn::Load(d, a + i);
    const auto y = hn::Load(d, b + i);
    a_dot_a = hn::MulAdd(x, x, a_dot_a);
    a_dot_b = hn::MulAdd(x, y, a_dot_b);
    b_dot_b = hn::MulAdd(y, y, b_dot_b);
    const auto gap = hn::Abs(hn::Sub(x, y));
    hn::Store(gap, d, gaps + i);
    squared_gaps = hn::MulAdd(gap, gap, squared_gaps);
    largest = hn::Max(largest, gap);
    equal += hn::CountTrue(d, hn::Eq(x, y));
  }
  difference.differing = count - equal;
  difference.largest = hn::GetLane(hn::MaxOfLanes(d, largest));
  difference.a_dot_a = hn::GetLane(hn::SumOfLanes(d, a_dot_a));
  difference.a_dot_b = hn::GetLane(hn::SumOfLanes(d, a_dot_b));
  difference.b_dot_b = hn::GetLane(hn::SumOfLanes(d, b_dot_b));
  difference.squared_gaps = hn::GetLane(hn::SumOfLanes(d, squared_gaps));
}

}  // namespace
}  // namespace stfs::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stfs {

HWY_EXPORT(compare_vectors);

namespace {

// Up to `capacity` numbers of one side, as doubles, and zeros after them.
class Batch {
 public:
  static constexpr size_t capacity = 1024;

  Batch(Dtype dtype, Bytes run, size_t first, size_t count)
      : dtype_(dtype), stored_(run.data() + first * width_of(dtype)) {
    convert(dtype, stored_, Dtype::f64, reinterpret_cast<std::byte*>(values_), count);
    std::fill(values_ + count, values_ + capacity, 0);
  }

  const double* values() const { return values_; }
  bool is_narrow() const { return bits_of(dtype_) <= 32; }

  long double exact(size_t i) const {
    if (dtype_ == Dtype::i64) return load<int64_t>(stored_ + i * sizeof(int64_t));
    if (dtype_ == Dtype::u64) return load<uint64_t>(stored_ + i * sizeof(uint64_t));
    return values_[i];
  }

 private:
  HWY_ALIGN_MAX double values_[capacity];
  Dtype dtype_;
  const std::byte* stored_;
};

Difference compare_one_by_one(const Batch& a, const Batch& b, size_t count, double* gaps) {
  constexpr long double least_with_a_square = 1e-150L;
  Difference difference{.count = count};
  for (size_t i = 0; i < count; ++i) {
    const long double x = a.exact(i);
    const long double y = b.exact(i);
    const bool differs = x != y && !(std::isnan(x) && std::isnan(y));
    difference.differing += differs ? 1 : 0;
    if (!std::isfinite(x) || !std::isfinite(y)) {
      if (differs && difference.nonfinite++ == 0) difference.first_nonfinite = i;
      gaps[i] = differs ? INFINITY : 0;
      continue;
    }
    gaps[i] = differs ? static_cast<double>(std::max(std::abs(x - y), least_with_a_square)) : 0;
    difference.squared_gaps += (x - y) * (x - y);
    difference.a_dot_a += x * x;
    difference.a_dot_b += x * y;
    difference.b_dot_b += y * y;
    if (std::abs(x - y) <= difference.largest) continue;
    difference.largest = std::abs(x - y);
    difference.largest_index = i;
  }
  return difference;
}

// Finding the index takes another pass, which is spared unless `largest_so_far` is beaten.
Difference compare_batches(const Batch& a, const Batch& b, size_t count, long double largest_so_far,
                           double* gaps) {
  if (!a.is_narrow() || !b.is_narrow()) return compare_one_by_one(a, b, count, gaps);
  Difference difference{.count = count};
  HWY_DYNAMIC_DISPATCH(compare_vectors)(a.values(), b.values(), Batch::capacity, gaps, difference);
  if (!std::isfinite(difference.a_dot_a + difference.b_dot_b)) {
    return compare_one_by_one(a, b, count, gaps);
  }
  if (difference.largest > largest_so_far) {
    while (gaps[difference.largest_index] < difference.largest) ++difference.largest_index;
  }
  return difference;
}

}  // namespace

std::optional<double> Difference::cosine() const {
  if (a_dot_a == 0 || b_dot_b == 0) return std::nullopt;
  return std::clamp(static_cast<double>(a_dot_b / std::sqrt(a_dot_a * b_dot_b)), -1.0, 1.0);
}

long double Difference::relative() const {
  return squared_gaps == 0 ? 0 : std::sqrt(squared_gaps / a_dot_a);
}

void Difference::append(const Difference& next) {
  if (nonfinite == 0) first_nonfinite = count + next.first_nonfinite;
  if (next.largest > largest) {
    largest = next.largest;
    largest_index = count + next.largest_index;
  }
  count += next.count;
  differing += next.differing;
  nonfinite += next.nonfinite;
  has_same_bits = has_same_bits && next.has_same_bits;
  a_dot_a += next.a_dot_a;
  a_dot_b += next.a_dot_b;
  b_dot_b += next.b_dot_b;
  squared_gaps += next.squared_gaps;
}

Difference difference_of(Dtype a_dtype, Bytes a, Dtype b_dtype, Bytes b, GapVisitor visit) {
  HWY_ALIGN_MAX double gaps[Batch::capacity];
  const size_t count = a.size() / width_of(a_dtype);
  Difference total{.has_same_bits = a_dtype == b_dtype && text_of(a) == text_of(b)};
  for (size_t done = 0; done < count; done += Batch::capacity) {
    const size_t taken = std::min(Batch::capacity, count - done);
    const Batch x(a_dtype, a, done, taken);
    const Difference found =
        total.has_same_bits
            ? compare_batches(x, x, taken, total.largest, gaps)
            : compare_batches(x, Batch(b_dtype, b, done, taken), taken, total.largest, gaps);
    if (found.differing > 0) visit(done, {gaps, taken});
    total.append(found);
  }
  return total;
}

}  // namespace stfs
#endif
