#include "tensor/kernels/fold.h"

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace stfs::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

using Doubles = hn::ScalableTag<double>;
using OneDouble = hn::CappedTag<double, 1>;

// Compared as integers, magnitudes keep their order, and a NaN is above them all.
template <Fold fold, class D, class V>
HWY_INLINE V join(D d, V a, V b) {
  if constexpr (fold == Fold::sum_of_squares) return hn::Add(a, b);
  const hn::RebindToSigned<D> bits;
  return hn::BitCast(d, hn::Max(hn::BitCast(bits, a), hn::BitCast(bits, b)));
}

template <Fold fold, class D>
HWY_INLINE auto term(D d, const double* values) {
  const auto value = hn::LoadU(d, values);
  return fold == Fold::sum_of_squares ? hn::Mul(value, value) : hn::Abs(value);
}

template <Fold fold, class D>
HWY_INLINE void take_in(D d, const double* values, double* totals) {
  hn::StoreU(join<fold>(d, hn::LoadU(d, totals), term<fold>(d, values)), d, totals);
}

template <Fold fold>
void columns(const double* values, FoldShape shape, double* totals) {
  const size_t lanes = hn::Lanes(Doubles());
  for (size_t i = 0; i < shape.outer; ++i, totals += shape.inner) {
    for (size_t j = 0; j < shape.folded; ++j, values += shape.inner) {
      size_t k = 0;
      for (; k + lanes <= shape.inner; k += lanes) take_in<fold>(Doubles(), values + k, totals + k);
      for (; k < shape.inner; ++k) take_in<fold>(OneDouble(), values + k, totals + k);
    }
  }
}

// Two vectors a round, since each operation must wait for the last on the same accumulator.
template <Fold fold>
void rows(const double* values, size_t count, size_t length, double* totals) {
  const Doubles d;
  const OneDouble one;
  const size_t lanes = hn::Lanes(d);
  const size_t whole = length - length % (2 * lanes);
  HWY_ALIGN double partial[hn::MaxLanes(d)];
  for (size_t i = 0; i < count; ++i, values += length) {
    auto total = hn::LoadU(one, totals + i);
    if (whole > 0) {
      auto running = hn::Zero(d);
      for (size_t j = 0; j < whole; j += 2 * lanes) {
        running =
            join<fold>(d, running,
                       join<fold>(d, term<fold>(d, values + j), term<fold>(d, values + j + lanes)));
      }
      hn::Store(running, d, partial);
      for (size_t k = 0; k < lanes; ++k)
        total = join<fold>(one, total, hn::LoadU(one, partial + k));
    }
    for (size_t j = whole; j < length; ++j)
      total = join<fold>(one, total, term<fold>(one, values + j));
    hn::StoreU(total, one, totals + i);
  }
}

void fold_any_columns(Fold fold, const double* values, FoldShape shape, double* totals) {
  if (fold == Fold::sum_of_squares) return columns<Fold::sum_of_squares>(values, shape, totals);
  columns<Fold::largest_magnitude>(values, shape, totals);
}

void fold_any_rows(Fold fold, const double* values, size_t count, size_t length, double* totals) {
  if (fold == Fold::sum_of_squares)
    return rows<Fold::sum_of_squares>(values, count, length, totals);
  rows<Fold::largest_magnitude>(values, count, length, totals);
}

}  // namespace
}  // namespace stfs::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stfs {

HWY_EXPORT(fold_any_columns);
HWY_EXPORT(fold_any_rows);

void fold_columns(Fold fold, const double* values, FoldShape shape, double* totals) {
  HWY_DYNAMIC_DISPATCH(fold_any_columns)(fold, values, shape, totals);
}

void fold_rows(Fold fold, const double* values, size_t rows, size_t length, double* totals) {
  HWY_DYNAMIC_DISPATCH(fold_any_rows)(fold, values, rows, length, totals);
}

}  // namespace stfs
#endif
