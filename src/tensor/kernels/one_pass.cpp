#include "tensor/kernels/one_pass.h"

#include <algorithm>
#include <cmath>

#include "base/bytes.h"
#include "tensor/kernels/blocks.h"

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace stfs::one_pass::HWY_NAMESPACE {
namespace {

// On other targets Highway's F16 is not exact, or a table of 16 values does not fit a vector.
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2

namespace hn = hwy::HWY_NAMESPACE;

constexpr hn::FixedTag<float, 8> floats;
constexpr hn::FixedTag<uint32_t, 8> words;
constexpr hn::FixedTag<uint16_t, 16> halves;
constexpr hn::FixedTag<uint16_t, 8> few_halves;
constexpr hn::FixedTag<hwy::float16_t, 8> f16s;
constexpr hn::FixedTag<uint8_t, 32> bytes;

using Floats = hn::Vec<hn::FixedTag<float, 8>>;
using Halves = hn::Vec<hn::FixedTag<uint16_t, 16>>;
using Words = hn::Vec<hn::FixedTag<uint32_t, 8>>;
using Codes = hn::Vec<hn::FixedTag<uint8_t, 32>>;

struct Sixteen {
  Floats low, high;
};

template <class Tag>
HWY_INLINE hn::Vec<Tag> load_at(Tag d, const void* array, size_t index) {
  return hn::LoadU(d, static_cast<const hn::TFromD<Tag>*>(array) + index);
}

HWY_INLINE void store_at(Halves values, std::byte* array, size_t index) {
  hn::StoreU(values, halves, reinterpret_cast<uint16_t*>(array) + index);
}

HWY_INLINE Sixteen from_f16(Halves codes) {
  return {hn::PromoteTo(floats, hn::BitCast(f16s, hn::LowerHalf(few_halves, codes))),
          hn::PromoteTo(floats, hn::BitCast(f16s, hn::UpperHalf(few_halves, codes)))};
}

// Infinities of both signs count too, which only costs time.
HWY_INLINE bool has_nan(Sixteen values) {
  return !hn::AllFalse(floats, hn::IsNaN(hn::Add(values.low, values.high)));
}

// The top half of each word is the value, rounded to the nearest even BF16.
HWY_INLINE Words with_bf16_on_top(Floats values) {
  const auto bits = hn::BitCast(words, values);
  const auto is_odd = hn::And(hn::ShiftRight<16>(bits), hn::Set(words, 1));
  return hn::Add(hn::Add(bits, hn::Set(words, 0x7FFF)), is_odd);
}

HWY_INLINE Halves rounded(Sixteen values, Dtype dtype) {
  if (dtype == Dtype::f16) {
    return hn::Combine(halves, hn::BitCast(few_halves, hn::DemoteTo(f16s, values.high)),
                       hn::BitCast(few_halves, hn::DemoteTo(f16s, values.low)));
  }
  return hn::ConcatOdd(halves, hn::BitCast(halves, with_bf16_on_top(values.high)),
                       hn::BitCast(halves, with_bf16_on_top(values.low)));
}

HWY_INLINE Codes in_order_of_words(Codes codes, const std::array<int32_t, 8>& order) {
  const auto places = hn::SetTableIndices(words, order.data());
  return hn::BitCast(bytes, hn::TableLookupLanes(hn::BitCast(words, codes), places));
}

// A block of a quantised weight has only 16 values. They are scaled and rounded once, and each code
// then looks one up, with a byte shuffle for the low bytes and another for the high ones.
struct Table {
  Codes low_bytes, high_bytes;
};

HWY_INLINE Table table_of(Sixteen values, Dtype dtype) {
  if (dtype == Dtype::f16) {
    const Codes both = hn::BitCast(bytes, rounded(values, dtype));
    return {hn::ConcatEven(bytes, both, both), hn::ConcatOdd(bytes, both, both)};
  }
  static constexpr std::array<uint8_t, 16> tops{2, 6, 10, 14, 3, 7, 11, 15,
                                                2, 6, 10, 14, 3, 7, 11, 15};
  static constexpr std::array lows{0, 4, 2, 6, 0, 4, 2, 6}, highs{1, 5, 3, 7, 1, 5, 3, 7};
  const auto sorted = [](Floats part) HWY_ATTR {
    return hn::BitCast(hn::FixedTag<uint64_t, 4>(),
                       hn::TableLookupBytes(hn::BitCast(bytes, with_bf16_on_top(part)),
                                            hn::LoadDup128(bytes, tops.data())));
  };
  const Codes both = hn::BitCast(bytes, hn::OddEven(sorted(values.high), sorted(values.low)));
  return {in_order_of_words(both, lows), in_order_of_words(both, highs)};
}

// Bytes are interleaved within each 128 bits. So a vector holds its codes in the order 0-7, 16-23,
// 8-15, 24-31, and their values come out in order.
HWY_INLINE Codes load_codes(const void* codes) {
  static constexpr std::array order{0, 1, 4, 5, 2, 3, 6, 7};
  return in_order_of_words(load_at(bytes, codes, 0), order);
}

struct ThirtyTwo {
  Halves first, second;
};

HWY_INLINE ThirtyTwo interleaved(Codes lows, Codes highs) {
  return {hn::BitCast(halves, hn::InterleaveLower(bytes, lows, highs)),
          hn::BitCast(halves, hn::InterleaveUpper(bytes, lows, highs))};
}

HWY_INLINE void look_up(Codes codes, Table table, std::byte* array, size_t index) {
  const auto [first, second] = interleaved(hn::TableLookupBytes(table.low_bytes, codes),
                                           hn::TableLookupBytes(table.high_bytes, codes));
  store_at(first, array, index);
  store_at(second, array, index + 16);
}

HWY_INLINE Sixteen times(Sixteen values, float factor) {
  return {hn::Mul(values.low, hn::Set(floats, factor)),
          hn::Mul(values.high, hn::Set(floats, factor))};
}

HWY_INLINE Sixteen plus(Sixteen values, float term) {
  return {hn::Add(values.low, hn::Set(floats, term)), hn::Add(values.high, hn::Set(floats, term))};
}

HWY_INLINE Sixteen zero_to_fifteen() {
  static constexpr std::array<float, 16> all{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  return {load_at(floats, all.data(), 0), load_at(floats, all.data(), 8)};
}

// Rounds `values_at(i)` for each whole step from `i` to `end`. Returns where it stopped.
template <class ValuesAt>
HWY_INLINE size_t round_steps(Output out, size_t i, size_t end, ValuesAt values_at) {
  for (; i + 16 <= end; i += 16) {
    const Sixteen values = values_at(i);
    if (HWY_UNLIKELY(has_nan(values))) break;
    store_at(rounded(values, out.dtype), out.bytes, i);
  }
  return i;
}

// Calls `work(block, begin, end)` for the output's share of each block, until one stops early.
template <class Work>
HWY_INLINE size_t for_each_block(uint64_t length, uint64_t first, size_t count, Work work) {
  size_t done = 0;
  for (uint64_t block = first / length, end = length - first % length; done < count;
       ++block, end += length) {
    done = work(block, done, std::min(end, count));
    if (done < end) break;
  }
  return done;
}

bool only_multiplies(const Scaling& scaling) {
  return scaling.divisor == 1 && scaling.bias.by_block == nullptr && scaling.bias.constant == 0 &&
         std::signbit(scaling.bias.constant);
}

size_t cast_run(Dtype from, const std::byte* source, Output out) {
  switch (from) {
    case Dtype::f32:
      return round_steps(out, 0, out.count, [=](size_t i) HWY_ATTR {
        return Sixteen{load_at(floats, source, i), load_at(floats, source, i + 8)};
      });
    case Dtype::f16:
      return round_steps(out, 0, out.count,
                         [=](size_t i) HWY_ATTR { return from_f16(load_at(halves, source, i)); });
    case Dtype::bf16:
      return round_steps(out, 0, out.count, [=](size_t i) HWY_ATTR {
        const auto widened = [=](size_t at) HWY_ATTR {
          const auto codes = hn::PromoteTo(words, load_at(few_halves, source, at));
          return hn::BitCast(floats, hn::ShiftLeft<16>(codes));
        };
        return Sixteen{widened(i), widened(i + 8)};
      });
    default: return 0;
  }
}

// The table has the subnormal values and those of the lowest exponent. Any other is one of the
// latter times a power of two, which only adds to the exponent of a BF16 that is far from its
// limits.
size_t e4m3_run(const std::byte* codes, Scaling scaling, uint64_t first, Output out) {
  if (out.dtype != Dtype::bf16 || !only_multiplies(scaling) || scaling.zero.by_block != nullptr ||
      scaling.zero.constant != 0)
    return 0;
  const Sixteen levels = times(zero_to_fifteen(), 0x1p-9F);
  const auto byte = [](uint8_t value) HWY_ATTR { return hn::Set(bytes, value); };
  Codes largest = byte(0);
  const auto scale_block = [&](uint64_t block, size_t i, size_t end) HWY_ATTR {
    const float scale = scaling.scale.at(block);
    if (!(std::abs(scale) > 0x1p-100F && std::abs(scale) < 0x1p100F)) return i;
    const Table table = table_of(times(levels, scale), Dtype::bf16);
    for (; i + 32 <= end; i += 32) {
      const Codes code = load_codes(codes + i), magnitude = hn::And(code, byte(0x7F));
      largest = hn::Max(largest, magnitude);
      const Codes place = hn::Min(magnitude, hn::Or(hn::And(code, byte(7)), byte(8)));
      const Codes sign = hn::Xor(code, magnitude);
      const ThirtyTwo values =
          interleaved(hn::TableLookupBytes(table.low_bytes, place),
                      hn::Xor(hn::TableLookupBytes(table.high_bytes, place), sign));
      const ThirtyTwo powers = interleaved(hn::Sub(magnitude, place), byte(0));
      store_at(hn::Add(values.first, hn::ShiftLeft<4>(powers.first)), out.bytes, i);
      store_at(hn::Add(values.second, hn::ShiftLeft<4>(powers.second)), out.bytes, i + 16);
    }
    return i;
  };
  const size_t done = for_each_block(scaling.block_length, first, out.count, scale_block);
  return hn::AllFalse(bytes, hn::Eq(largest, byte(0x7F))) ? done : 0;  // That code is NaN.
}

size_t half_bytes_run(const std::byte* codes, const float* levels, bool is_high_half_first,
                      Scaling scaling, uint64_t first, Output out) {
  // Each byte gets a 16-bit lane, in the order of `load_codes`.
  static constexpr std::array<uint16_t, 16> order{0, 1, 2, 3, 8,  9,  10, 11,
                                                  4, 5, 6, 7, 12, 13, 14, 15};
  const auto spread =
      hn::BitCast(bytes, hn::Or(load_at(halves, order.data(), 0), hn::Set(halves, 0x8000)));
  const auto look_up_block = [&](Sixteen values, size_t i, size_t end) HWY_ATTR {
    const Table table = table_of(values, out.dtype);
    for (; i + 32 <= end; i += 32) {
      const auto loaded = hn::LoadDup128(bytes, reinterpret_cast<const uint8_t*>(codes) + i / 2);
      const auto pairs = hn::BitCast(halves, hn::TableLookupBytesOr0(loaded, spread));
      const auto apart = is_high_half_first
                             ? hn::Or(hn::ShiftRight<4>(pairs), hn::ShiftLeft<8>(pairs))
                             : hn::Or(pairs, hn::ShiftLeft<4>(pairs));
      look_up(hn::BitCast(bytes, hn::And(apart, hn::Set(halves, 0x0F0F))), table, out.bytes, i);
    }
    return i;
  };
  const Sixteen unscaled{load_at(floats, levels, 0), load_at(floats, levels, 8)};
  const Sixteen centred = plus(unscaled, -scaling.zero.constant);
  // Finite numbers have no product that is NaN, so the usual case tests only the scale.
  if (only_multiplies(scaling) && scaling.zero.by_block == nullptr &&
      scaling.scale.by_block != nullptr && !has_nan(times(centred, 0))) {
    return for_each_block(
        scaling.block_length, first, out.count, [&](uint64_t block, size_t i, size_t end) HWY_ATTR {
          const float* scale = scaling.scale.by_block + block;
          const bool is_finite = (load<uint32_t>(scale) & 0x7F800000) != 0x7F800000;
          return is_finite ? look_up_block(times(centred, *scale), i, end) : i;
        });
  }
  return for_each_block(
      scaling.block_length, first, out.count, [&](uint64_t block, size_t i, size_t end) HWY_ATTR {
        Sixteen values = times(plus(unscaled, -scaling.zero.at(block)), scaling.scale.at(block));
        if (const auto divisor = hn::Set(floats, scaling.divisor); scaling.divisor != 1)
          values = {hn::Div(values.low, divisor), hn::Div(values.high, divisor)};
        values = plus(values, scaling.bias.at(block));
        return has_nan(values) ? i : look_up_block(values, i, end);
      });
}

// The low halves of 32 bytes are one group, and their high halves the next.
size_t q4_k_run(const std::byte* blocks, Output out) {
  const Block size = block_of(Dtype::q4_k);
  size_t done = 0;
  for (; done + size.elements <= out.count; blocks += size.bytes) {
    const auto* block = reinterpret_cast<const uint8_t*>(blocks);
    std::array<float, 8> start;
    hn::StoreU(hn::PromoteTo(floats, hn::BitCast(f16s, load_at(few_halves, block, 0))), floats,
               start.data());
    const float d = start[0], m = start[1];
    if (!std::isfinite(d) || !std::isfinite(m)) break;
#pragma GCC unroll 8
    for (size_t group = 0; group < 8; ++group, done += 32) {
      const auto [scale, minimum] = scale_and_minimum(block, group);
      const Sixteen values = plus(times(zero_to_fifteen(), d * static_cast<float>(scale)),
                                  -(m * static_cast<float>(minimum)));
      const Codes pairs = load_codes(block + 16 + group / 2 * 32);
      look_up(group % 2 == 0 ? hn::And(pairs, hn::Set(bytes, 15)) : hn::ShiftRight<4>(pairs),
              table_of(values, out.dtype), out.bytes, done);
    }
  }
  return done;
}

size_t across_run(const std::byte* codes, int shift, int bits, Scaling scaling, uint64_t first,
                  Output out) {
  if (!only_multiplies(scaling) || scaling.block_length != 1 || shift + bits > 32 ||
      scaling.zero.by_block == nullptr || scaling.scale.by_block == nullptr)
    return 0;
  const auto scaled = [&](size_t i) HWY_ATTR {
    const auto code = hn::And(hn::ShiftRightSame(load_at(words, codes, i), shift),
                              hn::Set(words, (1U << bits) - 1));
    const auto value = hn::ConvertTo(floats, hn::BitCast(hn::FixedTag<int32_t, 8>(), code));
    return hn::Mul(hn::Sub(value, load_at(floats, scaling.zero.by_block, first + i)),
                   load_at(floats, scaling.scale.by_block, first + i));
  };
  return round_steps(out, 0, out.count, [&](size_t i) HWY_ATTR {
    return Sixteen{scaled(i), scaled(i + 8)};
  });
}

#else

size_t cast_run(Dtype, const std::byte*, Output) {
  return 0;
}
size_t e4m3_run(const std::byte*, Scaling, uint64_t, Output) {
  return 0;
}
size_t half_bytes_run(const std::byte*, const float*, bool, Scaling, uint64_t, Output) {
  return 0;
}
size_t q4_k_run(const std::byte*, Output) {
  return 0;
}
size_t across_run(const std::byte*, int, int, Scaling, uint64_t, Output) {
  return 0;
}

#endif

}  // namespace
}  // namespace stfs::one_pass::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stfs::one_pass {
namespace {

bool is_half(Output out) {
  return out.dtype == Dtype::bf16 || out.dtype == Dtype::f16;
}

}  // namespace

HWY_EXPORT(cast_run);
HWY_EXPORT(e4m3_run);
HWY_EXPORT(half_bytes_run);
HWY_EXPORT(q4_k_run);
HWY_EXPORT(across_run);

size_t cast(Dtype from, const std::byte* source, Output out) {
  return is_half(out) ? HWY_DYNAMIC_DISPATCH(cast_run)(from, source, out) : 0;
}

size_t scale_e4m3(const std::byte* codes, const Scaling& scaling, uint64_t first, Output out) {
  return is_half(out) ? HWY_DYNAMIC_DISPATCH(e4m3_run)(codes, scaling, first, out) : 0;
}

size_t scale_half_bytes(const std::byte* codes, const float* levels, bool is_high_half_first,
                        const Scaling& scaling, uint64_t first, Output out) {
  if (!is_half(out)) return 0;
  return HWY_DYNAMIC_DISPATCH(half_bytes_run)(codes, levels, is_high_half_first, scaling, first,
                                              out);
}

size_t decode_blocks(Dtype type, const std::byte* blocks, Output out) {
  return type == Dtype::q4_k && is_half(out) ? HWY_DYNAMIC_DISPATCH(q4_k_run)(blocks, out) : 0;
}

size_t scale_across(const std::byte* words, unsigned shift, unsigned bits, const Scaling& scaling,
                    uint64_t first, Output out) {
  if (!is_half(out)) return 0;
  return HWY_DYNAMIC_DISPATCH(across_run)(words, static_cast<int>(shift), static_cast<int>(bits),
                                          scaling, first, out);
}

}  // namespace stfs::one_pass
#endif
