// Every value first goes, exactly, to a float or a double. Where that cannot be exact it is
// rounded "to odd": the last bit records that something was lost, so that the final rounding sees
// no false tie. Highway's own narrowing is avoided, as it differs between targets and versions.
#include "tensor/kernels/convert.h"

#include <algorithm>
#include <cstring>

#include "base/bytes.h"
#include "tensor/kernels/one_pass.h"

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace stfs::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// Kernels take whole blocks, which stay in the first-level cache between steps.
constexpr size_t block_size = 256;

using Floats = hn::CappedTag<float, 16>;
using Words = hn::RebindToSigned<Floats>;
using Doubles = hn::CappedTag<double, 8>;
using WordVector = hn::Vec<Words>;

constexpr int32_t sign_bit = INT32_MIN;
constexpr int32_t infinity_bits = 0x7F800000;
constexpr int32_t nan_bits = 0x7FC00000;

HWY_INLINE WordVector word(int32_t value) {
  return hn::Set(Words(), value);
}

HWY_INLINE WordVector bits_of_integers(WordVector integers) {
  return hn::BitCast(Words(), hn::ConvertTo(Floats(), integers));
}

// Stores, for each `Code` in a block, the float whose bits `decode` gives.
template <class Code, class Decode>
HWY_INLINE void decode_block(const std::byte* source, float* target, Decode decode) {
  const hn::Rebind<Code, Words> codes;
  for (size_t i = 0; i < block_size; i += hn::Lanes(codes)) {
    const auto loaded = hn::LoadU(codes, reinterpret_cast<const Code*>(source) + i);
    hn::StoreU(hn::BitCast(Floats(), decode(hn::PromoteTo(Words(), loaded))), Floats(), target + i);
  }
}

enum class Specials { none, ieee, nan_is_all_ones, nan_is_negative_zero };

template <int Exponent, int Mantissa, int Bias, Specials Kind>
struct SmallFloat {
  HWY_INLINE WordVector operator()(WordVector code) const {
    constexpr int32_t all_ones = (1 << (Exponent + Mantissa)) - 1;
    constexpr int32_t smallest_bits = (127 + 1 - Bias - Mantissa) << 23;
    const auto magnitude = hn::And(code, word(all_ones));
    const auto shifted = hn::ShiftLeft<23 - Mantissa>(magnitude);
    const auto subnormal =
        hn::Mul(hn::ConvertTo(Floats(), magnitude), hn::BitCast(Floats(), word(smallest_bits)));
    auto bits =
        hn::IfThenElse(hn::Lt(magnitude, word(1 << Mantissa)), hn::BitCast(Words(), subnormal),
                       hn::Add(shifted, word((127 - Bias) << 23)));
    if constexpr (Kind == Specials::ieee) {
      const auto is_special = hn::Gt(magnitude, word(all_ones - (1 << Mantissa)));
      bits = hn::IfThenElse(is_special, hn::Or(shifted, word(infinity_bits)), bits);
    } else if constexpr (Kind == Specials::nan_is_all_ones) {
      bits = hn::IfThenElse(hn::Eq(magnitude, word(all_ones)), word(nan_bits), bits);
    } else if constexpr (Kind == Specials::nan_is_negative_zero) {
      bits = hn::IfThenElse(hn::Eq(code, word(all_ones + 1)), word(nan_bits), bits);
    }
    return hn::Or(bits, hn::And(hn::ShiftLeft<31 - Exponent - Mantissa>(code), word(sign_bit)));
  }
};

// For the dtypes of up to 16 bits, all of whose values are floats.
void decode_floats(Dtype from, const std::byte* source, float* target) {
  using enum Specials;
  const auto integer = [](WordVector code) HWY_ATTR { return bits_of_integers(code); };
  switch (from) {
    case Dtype::u8: return decode_block<uint8_t>(source, target, integer);
    case Dtype::i8: return decode_block<int8_t>(source, target, integer);
    case Dtype::u16: return decode_block<uint16_t>(source, target, integer);
    case Dtype::i16: return decode_block<int16_t>(source, target, integer);
    case Dtype::f4: return decode_block<uint8_t>(source, target, SmallFloat<2, 1, 1, none>());
    case Dtype::f16: return decode_block<uint16_t>(source, target, SmallFloat<5, 10, 15, ieee>());
    case Dtype::f8_e5m2: return decode_block<uint8_t>(source, target, SmallFloat<5, 2, 15, ieee>());
    case Dtype::f8_e4m3:
      return decode_block<uint8_t>(source, target, SmallFloat<4, 3, 7, nan_is_all_ones>());
    case Dtype::f8_e4m3fnuz:
      return decode_block<uint8_t>(source, target, SmallFloat<4, 3, 8, nan_is_negative_zero>());
    case Dtype::f8_e5m2fnuz:
      return decode_block<uint8_t>(source, target, SmallFloat<5, 2, 16, nan_is_negative_zero>());
    case Dtype::f8_e8m0:
      // The top mantissa bit makes code 0 into the subnormal 2^-127, and code 255 into NaN.
      return decode_block<uint8_t>(source, target, [](WordVector code) HWY_ATTR {
        const auto is_end = hn::Or(hn::Eq(code, word(0)), hn::Eq(code, word(255)));
        return hn::Or(hn::ShiftLeft<23>(code), hn::IfThenElseZero(is_end, word(1 << 22)));
      });
    case Dtype::boolean:
      return decode_block<uint8_t>(source, target, [](WordVector code) HWY_ATTR {
        return bits_of_integers(hn::Min(code, word(1)));
      });
    default:
      return decode_block<uint16_t>(
          source, target, [](WordVector code) HWY_ATTR { return hn::ShiftLeft<16>(code); });
  }
}

void decode_int32(const std::byte* source, double* target, bool is_signed) {
  const hn::Rebind<int32_t, Doubles> words;
  const auto flip = hn::Set(words, is_signed ? 0 : sign_bit);
  const auto shift = hn::Set(Doubles(), is_signed ? 0.0 : 0x1p31);
  for (size_t i = 0; i < block_size; i += hn::Lanes(words)) {
    const auto loaded = hn::LoadU(words, reinterpret_cast<const int32_t*>(source) + i);
    hn::StoreU(hn::Add(hn::PromoteTo(Doubles(), hn::Xor(loaded, flip)), shift), Doubles(),
               target + i);
  }
}

// Each half of an integer is planted in a double's mantissa, so one addition does all the rounding.
void decode_int64(const std::byte* source, double* target, bool is_signed, bool round_to_odd) {
  const Doubles d;
  const hn::RebindToUnsigned<Doubles> u;
  const auto constant = [&](uint64_t value) HWY_ATTR { return hn::Set(u, value); };
  const auto flip = constant(is_signed ? uint64_t{1} << 63 : 0);
  const auto planted = hn::Set(d, 0x1p84 + 0x1p52 + (is_signed ? 0x1p63 : 0));
  const auto to_double = [&](auto integer) HWY_ATTR {
    const auto high =
        hn::Or(hn::ShiftRight<32>(hn::Xor(integer, flip)), hn::BitCast(u, hn::Set(d, 0x1p84)));
    const auto low =
        hn::Or(hn::And(integer, constant(UINT32_MAX)), hn::BitCast(u, hn::Set(d, 0x1p52)));
    return hn::Add(hn::Sub(hn::BitCast(d, high), planted), hn::BitCast(d, low));
  };
  for (size_t i = 0; i < block_size; i += hn::Lanes(d)) {
    const auto integer = hn::LoadU(u, reinterpret_cast<const uint64_t*>(source) + i);
    auto value = to_double(integer);
    if (round_to_odd) {
      const auto low_bits = constant(0x7FF);
      const auto carried = hn::Add(hn::And(integer, low_bits), low_bits);
      const auto odd = to_double(hn::AndNot(low_bits, hn::Or(integer, carried)));
      value = hn::IfThenElse(hn::Ge(hn::Abs(value), hn::Set(d, 0x1p53)), odd, value);
    }
    hn::StoreU(value, d, target + i);
  }
}

void widen(const float* source, double* target) {
  const hn::Rebind<float, Doubles> floats;
  for (size_t i = 0; i < block_size; i += hn::Lanes(floats)) {
    hn::StoreU(hn::PromoteTo(Doubles(), hn::LoadU(floats, source + i)), Doubles(), target + i);
  }
}

void narrow(const double* source, float* target, bool round_to_odd) {
  const Doubles d;
  const hn::RebindToUnsigned<Doubles> u;
  const hn::Rebind<float, Doubles> floats;
  for (size_t i = 0; i < block_size; i += hn::Lanes(d)) {
    auto value = hn::LoadU(d, source + i);
    if (round_to_odd) {
      // To 14 bits: two more than F16 needs, and few enough to fit any float that BF16 can
      // tell from zero.
      const auto bits = hn::BitCast(u, value);
      const auto low_bits = hn::Set(u, (uint64_t{1} << 39) - 1);
      const auto carried = hn::Add(hn::And(bits, low_bits), low_bits);
      value = hn::BitCast(d, hn::AndNot(low_bits, hn::Or(bits, carried)));
    }
#if HWY_TARGET == HWY_SCALAR || HWY_TARGET == HWY_EMU128
    // On these targets DemoteTo gives the largest float where infinity is due.
    double lanes[hn::MaxLanes(d)];
    hn::StoreU(value, d, lanes);
    for (size_t j = 0; j < hn::Lanes(floats); ++j) {
      store(target + i + j, static_cast<float>(lanes[j]));
    }
#else
    hn::StoreU(hn::DemoteTo(floats, value), floats, target + i);
#endif
  }
}

// Drops `Shift` bits from a non-negative number, to nearest even.
template <int Shift>
HWY_INLINE WordVector round_off(WordVector bits) {
  const auto odd = hn::And(hn::ShiftRight<Shift>(bits), word(1));
  return hn::ShiftRight<Shift>(hn::Add(hn::Add(bits, word((1 << (Shift - 1)) - 1)), odd));
}

template <class Encode>
HWY_INLINE void encode_block(const float* source, std::byte* target, int32_t nan, Encode encode) {
  const hn::Rebind<uint16_t, Words> codes;
  for (size_t i = 0; i < block_size; i += hn::Lanes(codes)) {
    const auto bits = hn::BitCast(Words(), hn::LoadU(Floats(), source + i));
    const auto magnitude = hn::And(bits, word(INT32_MAX));
    const auto code = hn::IfThenElse(hn::Gt(magnitude, word(infinity_bits)), word(nan),
                                     encode(hn::Min(magnitude, word(infinity_bits))));
    const auto sign = hn::And(hn::ShiftRight<16>(bits), word(0x8000));
    hn::StoreU(hn::DemoteTo(codes, hn::Or(code, sign)), codes,
               reinterpret_cast<uint16_t*>(target) + i);
  }
}

void encode_halves(const float* source, Dtype to, std::byte* target) {
  if (to == Dtype::bf16) {
    return encode_block(source, target, 0x7FC0,
                        [](WordVector magnitude) HWY_ATTR { return round_off<16>(magnitude); });
  }
  encode_block(source, target, 0x7E00, [](WordVector magnitude) HWY_ATTR {
    // The last bit of a float near 0.5 is worth F16's smallest step, so adding does the rounding.
    const auto half = hn::Set(Floats(), 0.5F);
    const auto sum = hn::Add(hn::BitCast(Floats(), magnitude), half);
    const auto subnormal = hn::Sub(hn::BitCast(Words(), sum), hn::BitCast(Words(), half));
    const auto normal = round_off<13>(hn::Sub(magnitude, word((127 - 15) << 23)));
    return hn::IfThenElse(hn::Lt(magnitude, word((127 - 14) << 23)), subnormal,
                          hn::Min(normal, word(0x7C00)));
  });
}

void convert_block(Dtype from, size_t width, const std::byte* source, Dtype to, std::byte* target) {
  HWY_ALIGN float float_buffer[block_size];
  HWY_ALIGN double double_buffer[block_size];
  float* const float_target = to == Dtype::f32 ? reinterpret_cast<float*>(target) : float_buffer;
  double* const double_target =
      to == Dtype::f64 ? reinterpret_cast<double*>(target) : double_buffer;

  const float* floats = float_target;
  if (width <= 2) {
    decode_floats(from, source, float_target);
  } else if (from == Dtype::f32) {
    floats = reinterpret_cast<const float*>(source);
  } else {
    const double* doubles = double_target;
    if (from == Dtype::f64) {
      doubles = reinterpret_cast<const double*>(source);
    } else if (width == 4) {
      decode_int32(source, double_target, from == Dtype::i32);
    } else {
      decode_int64(source, double_target, from == Dtype::i64, to != Dtype::f64);
    }
    if (to == Dtype::f64) return;
    narrow(doubles, float_target, to != Dtype::f32);
  }

  if (to == Dtype::f64) {
    widen(floats, double_target);
  } else if (to != Dtype::f32) {
    encode_halves(floats, to, target);
  }
}

void convert_elements(Dtype from, const std::byte* source, Dtype to, std::byte* target,
                      size_t count) {
  const size_t source_width = std::max<size_t>(width_of(from), 1);
  const size_t target_width = width_of(to);
  for (; count >= block_size; count -= block_size) {
    convert_block(from, source_width, source, to, target);
    source += block_size * source_width;
    target += block_size * target_width;
  }
  if (count == 0) return;
  HWY_ALIGN std::byte padded[block_size * sizeof(double)];
  HWY_ALIGN std::byte converted[block_size * sizeof(double)];
  std::memset(padded, 0, block_size * source_width);
  std::memcpy(padded, source, count * source_width);
  convert_block(from, source_width, padded, to, converted);
  std::memcpy(target, converted, count * target_width);
}

}  // namespace
}  // namespace stfs::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stfs {

HWY_EXPORT(convert_elements);

void convert(Dtype from, const std::byte* source, Dtype to, std::byte* target, size_t count) {
  if (from == to) {
    std::memcpy(target, source, count * width_of(to));
    return;
  }
  const size_t done = one_pass::cast(from, source, {to, target, count});
  HWY_DYNAMIC_DISPATCH(convert_elements)
  (from, source + done * width_of(from), to, target + done * width_of(to), count - done);
}

}  // namespace stfs
#endif
