#include "tensor/kernels/one_pass.h"

#include <algorithm>
#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tensor/kernels/one_pass.cpp"
#include <hwy/foreach_target.h>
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

// To nearest even.
HWY_INLINE Halves rounded(Sixteen values, Dtype dtype) {
  if (dtype == Dtype::f16) {
    return hn::Combine(halves, hn::BitCast(few_halves, hn::DemoteTo(f16s, values.high)),
                       hn::BitCast(few_halves, hn::DemoteTo(f16s, values.low)));
  }
  const auto carried = [](Floats part) HWY_ATTR {
    const auto bits = hn::BitCast(words, part);
    const auto is_odd = hn::And(hn::ShiftRight<16>(bits), hn::Set(words, 1));
    return hn::BitCast(halves, hn::Add(hn::Add(bits, hn::Set(words, 0x7FFF)), is_odd));
  };
  return hn::ConcatOdd(halves, carried(values.high), carried(values.low));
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

// Shifted by 7 bits, an E4M3 code is the F16 of its value over 256, even if it is subnormal.
size_t e4m3_run(const std::byte* codes, Scaling scaling, uint64_t first, Output out) {
  if (!only_multiplies(scaling) || scaling.zero.by_block != nullptr || scaling.zero.constant != 0)
    return 0;
  const auto scale_block = [&](uint64_t block, size_t begin, size_t end) HWY_ATTR {
    const float factor = 256 * scaling.scale.at(block);
    if (!std::isfinite(factor)) return begin;
    return round_steps(out, begin, end, [=](size_t i) HWY_ATTR {
      const auto extended =
          hn::PromoteTo(hn::FixedTag<int16_t, 16>(), load_at(hn::FixedTag<int8_t, 16>(), codes, i));
      const auto top_of_exponent = hn::Set(halves, 0x4000);
      const auto moved =
          hn::AndNot(top_of_exponent, hn::ShiftLeft<7>(hn::BitCast(halves, extended)));
      // Only the code for NaN carries into that bit, which makes it F16's NaN.
      const auto carry = hn::And(hn::Add(moved, hn::Set(halves, 0x80)), top_of_exponent);
      const auto [low, high] = from_f16(hn::Or(moved, carry));
      return Sixteen{hn::Mul(low, hn::Set(floats, factor)), hn::Mul(high, hn::Set(floats, factor))};
    });
  };
  return for_each_block(scaling.block_length, first, out.count, scale_block);
}

// A block has only 16 values. They are scaled and rounded once, and each code then looks one up.
size_t half_bytes_run(const std::byte* codes, const float* levels, bool is_high_half_first,
                      Scaling scaling, uint64_t first, Output out) {
  const Sixteen unscaled{load_at(floats, levels, 0), load_at(floats, levels, 8)};
  const bool is_plain = only_multiplies(scaling);
  const auto scale_block = [&](uint64_t block, size_t i, size_t end) HWY_ATTR {
    const auto scaled = [&](Floats values) HWY_ATTR {
      values = hn::Mul(hn::Sub(values, hn::Set(floats, scaling.zero.at(block))),
                       hn::Set(floats, scaling.scale.at(block)));
      return is_plain ? values
                      : hn::Add(hn::Div(values, hn::Set(floats, scaling.divisor)),
                                hn::Set(floats, scaling.bias.at(block)));
    };
    const Sixteen values{scaled(unscaled.low), scaled(unscaled.high)};
    if (HWY_UNLIKELY(has_nan(values))) return i;
    const auto table = hn::BitCast(bytes, rounded(values, out.dtype));
    const auto low_bytes = hn::ConcatEven(bytes, table, table);
    const auto high_bytes = hn::ConcatOdd(bytes, table, table);
    for (; i + 32 <= end; i += 32) {
      const auto pairs = hn::PromoteTo(halves, load_at(hn::FixedTag<uint8_t, 16>(), codes, i / 2));
      const auto apart = is_high_half_first
                             ? hn::Or(hn::ShiftRight<4>(pairs), hn::ShiftLeft<8>(pairs))
                             : hn::Or(pairs, hn::ShiftLeft<4>(pairs));
      const auto places = hn::BitCast(bytes, hn::And(apart, hn::Set(halves, 0x0F0F)));
      const auto lows = hn::TableLookupBytes(low_bytes, places);
      const auto highs = hn::TableLookupBytes(high_bytes, places);
      // Interleaving keeps to each 128 bits: these are values 0-7 and 16-23, then 8-15 and 24-31.
      const auto earlier = hn::BitCast(halves, hn::InterleaveLower(bytes, lows, highs));
      const auto later = hn::BitCast(halves, hn::InterleaveUpper(bytes, lows, highs));
      store_at(hn::ConcatLowerLower(halves, later, earlier), out.bytes, i);
      store_at(hn::ConcatUpperUpper(halves, later, earlier), out.bytes, i + 16);
    }
    return i;
  };
  return for_each_block(scaling.block_length, first, out.count, scale_block);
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

size_t scale_across(const std::byte* words, unsigned shift, unsigned bits, const Scaling& scaling,
                    uint64_t first, Output out) {
  if (!is_half(out)) return 0;
  return HWY_DYNAMIC_DISPATCH(across_run)(words, static_cast<int>(shift), static_cast<int>(bits),
                                          scaling, first, out);
}

}  // namespace stfs::one_pass
#endif
