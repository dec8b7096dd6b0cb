#include "tensor/kernels/sum.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace stfs::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// BF16 is stored as its bits, and summed as float.
template <class Stored>
using RealFor = std::conditional_t<std::is_same_v<Stored, double>, double, float>;

// Two vectors never pass the end of a strip.
template <class Real>
using Reals = hn::CappedTag<Real, strip_width / 2>;

// Highway's MulAdd rounds twice on a processor that cannot fuse.
template <class Tag, class Vector>
HWY_INLINE Vector fused([[maybe_unused]] Tag d, Vector a, Vector b, Vector c) {
#if HWY_TARGET == HWY_SSE4 || HWY_TARGET == HWY_SCALAR || HWY_TARGET == HWY_EMU128
  hn::TFromD<Tag> lanes[3][hn::MaxLanes(Tag())];
  hn::StoreU(a, d, lanes[0]);
  hn::StoreU(b, d, lanes[1]);
  hn::StoreU(c, d, lanes[2]);
  for (size_t i = 0; i < hn::Lanes(d); ++i)
    lanes[2][i] = std::fma(lanes[0][i], lanes[1][i], lanes[2][i]);
  return hn::LoadU(d, lanes[2]);
#else
  return hn::MulAdd(a, b, c);
#endif
}

// Which operand's NaN an instruction passes on is up to the compiler, so none is kept.
template <class Tag>
HWY_INLINE hn::Vec<Tag> with_plain_nans(Tag d, hn::Vec<Tag> values) {
  const auto nan = hn::Set(d, std::numeric_limits<hn::TFromD<Tag>>::quiet_NaN());
  return hn::IfThenElse(hn::Eq(values, values), values, nan);
}

// Two vectors' worth of neighbours. BF16 comes as the even and the odd columns, which are the
// halves of each word, so that no value moves to another lane.
template <class Tag, class Stored>
HWY_INLINE hn::Vec<Tag> load_half(Tag d, const Stored* from, size_t half) {
  if constexpr (std::is_same_v<Stored, uint16_t>) {
    const hn::RebindToUnsigned<Tag> u;
    const auto words = hn::LoadU(u, reinterpret_cast<const uint32_t*>(from));
    return hn::BitCast(
        d, half == 0 ? hn::ShiftLeft<16>(words) : hn::And(words, hn::Set(u, 0xFFFF0000)));
  } else {
    return hn::LoadU(d, from + half * hn::Lanes(d));
  }
}

template <class Tag, class Stored>
HWY_INLINE void store_halves(Tag d, hn::Vec<Tag> first, hn::Vec<Tag> second, Stored* to) {
  if constexpr (std::is_same_v<Stored, uint16_t>) {
    const hn::RebindToUnsigned<Tag> u;
    const auto rounded = [&](hn::Vec<Tag> values) HWY_ATTR {
      const auto bits = hn::BitCast(u, values);
      const auto is_odd = hn::And(hn::ShiftRight<16>(bits), hn::Set(u, 1));
      return hn::Add(hn::Add(bits, hn::Set(u, 0x7FFF)), is_odd);
    };
    hn::StoreU(hn::Or(hn::ShiftRight<16>(rounded(first)),
                      hn::And(rounded(second), hn::Set(u, 0xFFFF0000))),
               u, reinterpret_cast<uint32_t*>(to));
  } else {
    hn::StoreU(first, d, to);
    hn::StoreU(second, d, to + hn::Lanes(d));
  }
}

template <class Real>
void add_weighted_as(Weighting weighting, const std::byte* term_bytes, std::byte* sum_bytes,
                     size_t count) {
  const auto* term = reinterpret_cast<const Real*>(term_bytes);
  auto* sum = reinterpret_cast<Real*>(sum_bytes);
  const auto own_factor = static_cast<Real>(weighting.own_factor);
  const auto factor = static_cast<Real>(weighting.factor);
  const auto divisor = static_cast<Real>(weighting.divisor);
  const auto step = [&](auto d, size_t i) HWY_ATTR {
    const auto own = hn::Mul(hn::LoadU(d, sum + i), hn::Set(d, own_factor));
    const auto total = fused(d, hn::LoadU(d, term + i), hn::Set(d, factor), own);
    const auto result = divisor == 1 ? total : hn::Div(total, hn::Set(d, divisor));
    hn::StoreU(with_plain_nans(d, result), d, sum + i);
  };
  size_t i = 0;
  for (const Reals<Real> d; i + hn::Lanes(d) <= count; i += hn::Lanes(d)) step(d, i);
  for (; i < count; ++i) step(hn::CappedTag<Real, 1>(), i);
}

// `Rows` rows of two vectors each. Six rows fill the sixteen registers of AVX2.
template <size_t Rows, class Stored, class Real = RealFor<Stored>>
HWY_INLINE void add_block(const Real* left, const Real* right, size_t rank, Real scale,
                          const Stored* in, size_t in_step, Stored* out, size_t out_step) {
  const Reals<Real> d;
  const size_t second = std::is_same_v<Stored, uint16_t> ? strip_width / 2 : hn::Lanes(d);
  hn::Vec<Reals<Real>> sums[2 * Rows];
#pragma GCC unroll 12
  for (size_t i = 0; i < 2 * Rows; ++i) sums[i] = hn::Zero(d);
  for (size_t k = 0; k < rank; ++k, right += strip_width) {
    const auto low = hn::LoadU(d, right);
    const auto high = hn::LoadU(d, right + second);
#pragma GCC unroll 6
    for (size_t row = 0; row < Rows; ++row) {
      const auto factor = hn::Set(d, left[row * rank + k]);
      sums[2 * row] = fused(d, factor, low, sums[2 * row]);
      sums[2 * row + 1] = fused(d, factor, high, sums[2 * row + 1]);
    }
  }
  // A NaN is rare, so one test of the total serves the whole block.
  auto total = hn::Zero(d);
#pragma GCC unroll 12
  for (size_t i = 0; i < 2 * Rows; ++i) {
    sums[i] = fused(d, sums[i], hn::Set(d, scale), load_half(d, in + i / 2 * in_step, i % 2));
    total = hn::Add(total, sums[i]);
  }
  if (HWY_UNLIKELY(!hn::AllTrue(d, hn::Eq(total, total)))) {
#pragma GCC unroll 12
    for (size_t i = 0; i < 2 * Rows; ++i) sums[i] = with_plain_nans(d, sums[i]);
  }
#pragma GCC unroll 6
  for (size_t row = 0; row < Rows; ++row)
    store_halves(d, sums[2 * row], sums[2 * row + 1], out + row * out_step);
}

// The blocks of `Rows` rows from `column` to `end`, which are multiples of a block's width.
template <size_t Rows, class Stored>
HWY_NOINLINE void add_blocks(const ProductTile& tile, size_t row, size_t column, size_t end,
                             const Stored* in, size_t in_step, Stored* out, size_t out_step) {
  using Real = RealFor<Stored>;
  const size_t width = 2 * hn::Lanes(Reals<Real>());
  const size_t rank = tile.rank;
  const auto scale = static_cast<Real>(tile.scale);
  const auto* left = reinterpret_cast<const Real*>(tile.left) + row * rank;
  const auto* strips = reinterpret_cast<const Real*>(tile.right);
  for (; column < end; column += width, in += width, out += width) {
    const size_t inside = column % strip_width;
    const Real* right = strips + (column - inside) * rank +
                        (std::is_same_v<Stored, uint16_t> ? inside / 2 : inside);
    add_block<Rows, Stored>(left, right, rank, scale, in, in_step, out, out_step);
  }
}

// A block that the tile covers only in part is made whole on the stack.
template <size_t Rows, class Stored>
void add_rows(const ProductTile& tile, size_t row) {
  const size_t width = 2 * hn::Lanes(Reals<RealFor<Stored>>());
  for (size_t done = 0, count = 0; done < tile.columns; done += count) {
    const auto* in = reinterpret_cast<const Stored*>(tile.in) + row * tile.in_step + done;
    auto* out = reinterpret_cast<Stored*>(tile.out) + row * tile.out_step + done;
    const size_t column = tile.first_column + done;
    const size_t skipped = column % width;
    count = skipped == 0 ? (tile.columns - done) / width * width : 0;
    if (count > 0) {
      add_blocks<Rows>(tile, row, column, column + count, in, tile.in_step, out, tile.out_step);
      continue;
    }
    count = std::min(width - skipped, tile.columns - done);
    Stored padded[Rows * strip_width] = {};
    for (size_t i = 0; i < Rows; ++i)
      std::memcpy(padded + i * width + skipped, in + i * tile.in_step, count * sizeof(Stored));
    add_blocks<Rows>(tile, row, column - skipped, column - skipped + width, padded, width, padded,
                     width);
    for (size_t i = 0; i < Rows; ++i)
      std::memcpy(out + i * tile.out_step, padded + i * width + skipped, count * sizeof(Stored));
  }
}

template <class Stored>
void add_product_as(const ProductTile& tile) {
  size_t row = 0;
  for (; row + 6 <= tile.rows; row += 6) add_rows<6, Stored>(tile, row);
  for (; row + 2 <= tile.rows; row += 2) add_rows<2, Stored>(tile, row);
  if (row < tile.rows) add_rows<1, Stored>(tile, row);
}

void add_product_tile(const ProductTile& tile) {
  if (tile.dtype == Dtype::bf16) return add_product_as<uint16_t>(tile);
  tile.dtype == Dtype::f32 ? add_product_as<float>(tile) : add_product_as<double>(tile);
}

void add_weighted_run(Dtype dtype, Weighting weighting, const std::byte* term, std::byte* sum,
                      size_t count) {
  dtype == Dtype::f32 ? add_weighted_as<float>(weighting, term, sum, count)
                      : add_weighted_as<double>(weighting, term, sum, count);
}

}  // namespace
}  // namespace stfs::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stfs {

HWY_EXPORT(add_weighted_run);
HWY_EXPORT(add_product_tile);

void add_weighted(Dtype dtype, Weighting weighting, const std::byte* term, std::byte* sum,
                  size_t count) {
  HWY_DYNAMIC_DISPATCH(add_weighted_run)(dtype, weighting, term, sum, count);
}

// For BF16, a strip's row has its even columns first, as `load_half` gives them.
void cut_into_strips(Dtype dtype, const std::byte* factor, size_t rank, size_t columns,
                     std::byte* strips) {
  const size_t width = dtype == Dtype::f64 ? sizeof(double) : sizeof(float);
  for (size_t first = 0; first < columns; first += strip_width) {
    const size_t count = std::min(strip_width, columns - first);
    for (size_t k = 0; k < rank; ++k, strips += strip_width * width) {
      const std::byte* row = factor + (k * columns + first) * width;
      if (dtype != Dtype::bf16) {
        std::memcpy(strips, row, count * width);
        continue;
      }
      for (size_t i = 0; i < count; ++i)
        std::memcpy(strips + (i % 2 * strip_width + i) / 2 * sizeof(float), row + i * sizeof(float),
                    sizeof(float));
    }
  }
}

void add_product(const ProductTile& tile) {
  HWY_DYNAMIC_DISPATCH(add_product_tile)(tile);
}

}  // namespace stfs
#endif
