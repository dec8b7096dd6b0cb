// Every block is a few bit fields and some scales. `field` reads the former a vector at a time, and
// `fill` writes a group of values that share their scales, so each decoder is only a layout and a
// formula. The letters are ggml's: `d` scales the whole block, and `m` shifts it.
#include "tensor/kernels/blocks.h"

#include <array>

#include "base/bytes.h"

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace stfs::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

using Table = std::array<int8_t, 16>;

constexpr Table nonlinear_levels{-127, -104, -83, -65, -49, -35, -22, -10,
                                 1,    13,   25,  38,  53,  69,  89,  113};
// E2M1's values are doubled to make integers of them, and their scales are halved.
constexpr Table doubled_e2m1{0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};

// The scales of the K types are often subnormal in F16. Subnormal floats are slow, so no step
// here makes one.
HWY_INLINE float half_at(const uint8_t* place) {
  const uint32_t half = load<uint16_t>(place);
  const uint32_t magnitude = half & 0x7FFF;
  uint32_t bits = (magnitude << 13) + ((magnitude < 0x7C00 ? 127 - 15 : 255 - 31) << 23);
  if (magnitude < 0x400) bits = std::bit_cast<uint32_t>(static_cast<float>(magnitude) * 0x1p-24F);
  return std::bit_cast<float>(bits | (half & 0x8000) << 16);
}

// A field has numbers of `Bits` bits in runs of `Run` bytes. Number k * Run + j of a run is in its
// byte j, from bit k * Bits up.
template <int Bits, size_t Run>
struct Field {
  static constexpr size_t per_run = Run * 8 / Bits;
  static constexpr int mask = (1 << Bits) - 1;

  static size_t byte_of(size_t i) { return i / per_run * Run + i % Run; }
  static int shift_of(size_t i) { return static_cast<int>(i % per_run / Run * Bits); }

  int operator[](size_t i) const { return bytes[byte_of(i)] >> shift_of(i) & mask; }

  // The numbers from `i` on, which is a multiple of the lanes.
  template <class Words>
  HWY_INLINE hn::Vec<Words> operator()(Words w, size_t i) const {
    if constexpr (Run == 1) {
      const auto word = hn::Set(w, load<int32_t>(bytes + i * Bits / 32 * 4));
      const auto shifts = hn::ShiftLeft<Bits - 1>(hn::Iota(w, static_cast<int>(i % (32 / Bits))));
      return hn::And(hn::Shr(word, shifts), hn::Set(w, mask));
    } else {
      const auto loaded = hn::LoadU(hn::Rebind<uint8_t, Words>(), bytes + byte_of(i));
      return hn::And(hn::ShiftRightSame(hn::PromoteTo(w, loaded), shift_of(i)), hn::Set(w, mask));
    }
  }

  const uint8_t* bytes;
};

// Codes whose top bits are in a field of their own.
template <int LowBits, size_t LowRun, class High>
HWY_INLINE auto joined(Field<LowBits, LowRun> low, High high) {
  return [=](auto w, size_t i)
             HWY_ATTR { return hn::Or(low(w, i), hn::ShiftLeft<LowBits>(high(w, i))); };
}

template <class Codes>
HWY_INLINE auto minus(Codes codes, int zero) {
  return [=](auto w, size_t i) HWY_ATTR { return hn::Sub(codes(w, i), hn::Set(w, zero)); };
}

template <class Codes>
HWY_INLINE auto looked_up(Codes codes, const Table& table) {
  return [codes, &table](auto w, size_t i) HWY_ATTR {
#if HWY_TARGET == HWY_SCALAR
    return hn::Set(w, table[hn::GetLane(codes(w, i))]);
#else
    // Each code goes to its lane's top byte, so that shifting back extends the sign.
    const auto entries = hn::LoadDup128(hn::Repartition<int8_t, decltype(w)>(), table.data());
    const auto places = hn::ShiftLeft<24>(codes(w, i));
    return hn::ShiftRight<24>(hn::TableLookupBytes(hn::BitCast(w, entries), places));
#endif
  };
}

// Writes scale * code + shift to values [first, first + Count). Adding -0 changes nothing.
template <size_t Count, size_t MostLanes = 16, class Codes>
HWY_INLINE void fill(float* values, size_t first, Codes codes, float scale, float shift = -0.0F) {
  const hn::CappedTag<float, MostLanes> d;
  const hn::RebindToSigned<decltype(d)> w;
#pragma GCC unroll 4
  for (size_t i = first; i < first + Count; i += hn::Lanes(d)) {
    const auto scaled = hn::Mul(hn::ConvertTo(d, codes(w, i)), hn::Set(d, scale));
    hn::StoreU(hn::Add(scaled, hn::Set(d, shift)), d, values + i);
  }
}

void q1_0(const uint8_t* block, float* values) {
  const auto doubled = [=](auto w, size_t i)
                           HWY_ATTR { return hn::ShiftLeft<1>(Field<1, 1>{block + 2}(w, i)); };
  fill<128>(values, 0, minus(doubled, 1), half_at(block));
}

void q2_0(const uint8_t* block, float* values) {
  fill<64>(values, 0, minus(Field<2, 1>{block + 2}, 1), half_at(block));
}

void q4_0(const uint8_t* block, float* values) {
  fill<32>(values, 0, minus(Field<4, 16>{block + 2}, 8), half_at(block));
}

void q4_1(const uint8_t* block, float* values) {
  fill<32>(values, 0, Field<4, 16>{block + 4}, half_at(block), half_at(block + 2));
}

void q5_0(const uint8_t* block, float* values) {
  const auto codes = joined(Field<4, 16>{block + 6}, Field<1, 1>{block + 2});
  fill<32>(values, 0, minus(codes, 16), half_at(block));
}

void q5_1(const uint8_t* block, float* values) {
  const auto codes = joined(Field<4, 16>{block + 8}, Field<1, 1>{block + 4});
  fill<32>(values, 0, codes, half_at(block), half_at(block + 2));
}

void q8_0(const uint8_t* block, float* values) {
  const auto codes = [bytes = reinterpret_cast<const int8_t*>(block + 2)](auto w,
                                                                          size_t i) HWY_ATTR {
    return hn::PromoteTo(w, hn::LoadU(hn::Rebind<int8_t, decltype(w)>(), bytes + i));
  };
  fill<32>(values, 0, codes, half_at(block));
}

HWY_INLINE float times(float scale, int number) {
  return scale * static_cast<float>(number);
}

void q2_k(const uint8_t* block, float* values) {
  const float d = half_at(block + 80);
  const float m = half_at(block + 82);
  for (size_t group = 0; group < 16; ++group) {
    fill<16>(values, 16 * group, Field<2, 32>{block + 16}, times(d, block[group] & 15),
             -times(m, block[group] >> 4));
  }
}

void q3_k(const uint8_t* block, float* values) {
  const auto codes = minus(joined(Field<2, 32>{block + 32}, Field<1, 32>{block}), 4);
  const float d = half_at(block + 108);
  for (size_t group = 0; group < 16; ++group) {
    const int scale = Field<4, 8>{block + 96}[group] | Field<2, 4>{block + 104}[group] << 4;
    fill<16>(values, 16 * group, codes, times(d, scale - 32));
  }
}

template <class Codes>
HWY_INLINE void fill_with_minimums(const uint8_t* block, Codes codes, float* values) {
  const float d = half_at(block);
  const float m = half_at(block + 2);
#pragma GCC unroll 8
  for (size_t g = 0; g < 8; ++g) {
    const auto [scale, minimum] = scale_and_minimum(block, g);
    fill<32>(values, 32 * g, codes, times(d, scale), -times(m, minimum));
  }
}

void q4_k(const uint8_t* block, float* values) {
  fill_with_minimums(block, Field<4, 32>{block + 16}, values);
}

void q5_k(const uint8_t* block, float* values) {
  fill_with_minimums(block, joined(Field<4, 32>{block + 48}, Field<1, 32>{block + 16}), values);
}

void q6_k(const uint8_t* block, float* values) {
  const auto codes = minus(joined(Field<4, 64>{block}, Field<2, 32>{block + 128}), 32);
  const float d = half_at(block + 208);
#pragma GCC unroll 16
  for (size_t group = 0; group < 16; ++group)
    fill<16>(values, 16 * group, codes, times(d, static_cast<int8_t>(block[192 + group])));
}

void iq4_nl(const uint8_t* block, float* values) {
  fill<32>(values, 0, looked_up(Field<4, 16>{block + 2}, nonlinear_levels), half_at(block));
}

void iq4_xs(const uint8_t* block, float* values) {
  const auto codes = looked_up(Field<4, 16>{block + 8}, nonlinear_levels);
  const float d = half_at(block);
  for (size_t group = 0; group < 8; ++group) {
    const int scale = Field<4, 1>{block + 4}[group] | Field<2, 1>{block + 2}[group] << 4;
    fill<32>(values, 32 * group, codes, times(d, scale - 32));
  }
}

// Each byte is a fraction of 256, whose digits in base 3 are the codes.
template <size_t Run, size_t Digits>
HWY_INLINE void fill_ternary(const uint8_t* bytes, float scale, float* values) {
  for (size_t digit = 0, power = 1; digit < Digits; ++digit, power *= 3) {
    const auto codes = [=](auto w, size_t i) HWY_ATTR {
      const auto moved = hn::Mul(Field<8, Run>{bytes}(w, i), hn::Set(w, static_cast<int>(power)));
      return hn::ShiftRight<8>(hn::Mul(hn::And(moved, hn::Set(w, 255)), hn::Set(w, 3)));
    };
    fill<Run, std::min<size_t>(Run, 16)>(values + digit * Run, 0, minus(codes, 1), scale);
  }
}

void tq1_0(const uint8_t* block, float* values) {
  const float d = half_at(block + 52);
  fill_ternary<32, 5>(block, d, values);
  fill_ternary<16, 5>(block + 32, d, values + 160);
  fill_ternary<4, 4>(block + 48, d, values + 240);
}

void tq2_0(const uint8_t* block, float* values) {
  fill<256>(values, 0, minus(Field<2, 32>{block}, 1), half_at(block + 64));
}

// Unlike E8M0 elsewhere, 255 is a power of two like the rest.
void mxfp4(const uint8_t* block, float* values) {
  const uint32_t exponent = block[0];
  const uint32_t halved = exponent < 2 ? 1U << (21 + exponent) : (exponent - 1) << 23;
  fill<32>(values, 0, looked_up(Field<4, 16>{block + 1}, doubled_e2m1),
           std::bit_cast<float>(halved));
}

// Its scales are E4M3 with no sign, and with 0 in place of NaN.
void nvfp4(const uint8_t* block, float* values) {
  for (size_t group = 0; group < 4; ++group) {
    const int code = block[group] == 0x7F ? 0 : block[group] & 0x7F;
    const int steps = code < 8 ? code : (8 + code % 8) << (code / 8 - 1);
    fill<16, 8>(values, 16 * group, looked_up(Field<4, 8>{block + 4}, doubled_e2m1),
                times(0x1p-10F, steps));
  }
}

using Decoder = void (*)(const uint8_t* blocks, size_t count, Block size, float* values);

template <void (*DecodeOne)(const uint8_t*, float*)>
HWY_FLATTEN void each_block(const uint8_t* blocks, size_t count, Block size, float* values) {
  for (size_t i = 0; i < count; ++i) DecodeOne(blocks + i * size.bytes, values + i * size.elements);
}

Decoder own_decoder(Dtype type) {
  switch (type) {
    case Dtype::q1_0: return each_block<q1_0>;
    case Dtype::q2_0: return each_block<q2_0>;
    case Dtype::q4_0: return each_block<q4_0>;
    case Dtype::q4_1: return each_block<q4_1>;
    case Dtype::q5_0: return each_block<q5_0>;
    case Dtype::q5_1: return each_block<q5_1>;
    case Dtype::q8_0: return each_block<q8_0>;
    case Dtype::q2_k: return each_block<q2_k>;
    case Dtype::q3_k: return each_block<q3_k>;
    case Dtype::q4_k: return each_block<q4_k>;
    case Dtype::q5_k: return each_block<q5_k>;
    case Dtype::q6_k: return each_block<q6_k>;
    case Dtype::iq4_nl: return each_block<iq4_nl>;
    case Dtype::iq4_xs: return each_block<iq4_xs>;
    case Dtype::tq1_0: return each_block<tq1_0>;
    case Dtype::tq2_0: return each_block<tq2_0>;
    case Dtype::mxfp4: return each_block<mxfp4>;
    case Dtype::nvfp4: return each_block<nvfp4>;
    default: return nullptr;
  }
}

}  // namespace
}  // namespace stfs::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stfs {

HWY_EXPORT(own_decoder);

std::string why_no_decoder(Dtype type) {
  if (is_grid_type(type)) return why_no_grid_decoder(type);
  if (HWY_DYNAMIC_DISPATCH(own_decoder)(type) != nullptr) return "";
  return std::string(code_of(type)) + " is one of ggml's working types, which have no decoder";
}

void decode_blocks(Dtype type, const std::byte* blocks, size_t count, float* values) {
  if (is_grid_type(type)) return decode_grid_blocks(type, blocks, count, values);
  HWY_DYNAMIC_DISPATCH(own_decoder)
  (type)(reinterpret_cast<const uint8_t*>(blocks), count, block_of(type), values);
}

}  // namespace stfs
#endif
