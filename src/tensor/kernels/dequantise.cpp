#include "tensor/kernels/dequantise.h"

#include <algorithm>

#include "base/bytes.h"

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace stfs::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// The shortest block of any scheme has 16 values.
using Floats = hn::CappedTag<float, 16>;
using OneFloat = hn::CappedTag<float, 1>;

// Calls `step(tag, i)` for whole vectors, and then for the last few one by one.
template <class Step>
HWY_INLINE void for_each_vector(size_t begin, size_t end, Step step) {
  for (; begin + hn::Lanes(Floats()) <= end; begin += hn::Lanes(Floats())) step(Floats(), begin);
  for (; begin < end; ++begin) step(OneFloat(), begin);
}

void unpack_words(const std::byte* words, const std::byte* next_words, int shift, int bits,
                  float* out, size_t count) {
  for_each_vector(0, count, [=](auto d, size_t i) HWY_ATTR {
    const hn::RebindToUnsigned<decltype(d)> u;
    const auto word_in = [&](const std::byte* row) HWY_ATTR {
      return hn::LoadU(u, reinterpret_cast<const uint32_t*>(row) + i);
    };
    auto code = hn::ShiftRightSame(word_in(words), shift);
    if (shift + bits > 32) code = hn::Or(code, hn::ShiftLeftSame(word_in(next_words), 32 - shift));
    code = hn::And(code, hn::Set(u, (1U << bits) - 1));
    hn::StoreU(hn::ConvertTo(d, hn::BitCast(hn::RebindToSigned<decltype(d)>(), code)), d, out + i);
  });
}

template <class Tag, class Vector>
HWY_INLINE void scale_vector(Tag d, float* values, Vector zero, Vector scale, float divisor,
                             Vector bias) {
  auto value = hn::Mul(hn::Sub(hn::LoadU(d, values), zero), scale);
  if (divisor != 1) value = hn::Div(value, hn::Set(d, divisor));
  hn::StoreU(hn::Add(value, bias), d, values);
}

// The scaling is a copy, so that the compiler knows that no store changes it.
void scale_values(Scaling scaling, uint64_t first, float* values, size_t count) {
  if (scaling.block_length == 1) {
    return for_each_vector(0, count, [&](auto d, size_t i) HWY_ATTR {
      const auto lanes_of = [&](const Factor& factor) HWY_ATTR {
        return factor.by_block != nullptr ? hn::LoadU(d, factor.by_block + first + i)
                                          : hn::Set(d, factor.constant);
      };
      scale_vector(d, values + i, lanes_of(scaling.zero), lanes_of(scaling.scale), scaling.divisor,
                   lanes_of(scaling.bias));
    });
  }
  uint64_t block = first / scaling.block_length;
  uint64_t end = scaling.block_length - first % scaling.block_length;
  for (uint64_t begin = 0; begin < count; begin = end, end += scaling.block_length, ++block) {
    const float zero = scaling.zero.at(block);
    const float scale = scaling.scale.at(block);
    const float bias = scaling.bias.at(block);
    for_each_vector(begin, std::min(end, count), [&](auto d, size_t i) HWY_ATTR {
      scale_vector(d, values + i, hn::Set(d, zero), hn::Set(d, scale), scaling.divisor,
                   hn::Set(d, bias));
    });
  }
}

}  // namespace
}  // namespace stfs::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stfs {

HWY_EXPORT(unpack_words);
HWY_EXPORT(scale_values);

StreamDecoder::StreamDecoder(std::span<const float> values, bool is_high_half_first)
    : bits_(std::countr_zero(values.size())), is_high_half_first_(is_high_half_first) {
  std::ranges::copy(values, values_.begin());
  for (size_t byte = 0; bits_ == 4 && byte < pairs_.size(); ++byte) {
    const float low = values[byte % 16];
    const float high = values[byte / 16];
    pairs_[byte] = is_high_half_first ? std::array{high, low} : std::array{low, high};
  }
}

float StreamDecoder::value_at(const std::byte* stream, uint64_t position) const {
  const uint64_t bit = (is_high_half_first_ ? position ^ 1 : position) * bits_;
  unsigned code = load<uint8_t>(stream + bit / 8);
  if (bit % 8 + bits_ > 8) code |= load<uint8_t>(stream + bit / 8 + 1) << 8;
  return values_[code >> bit % 8 & ((1U << bits_) - 1)];
}

void StreamDecoder::decode(const std::byte* stream, uint64_t first, std::span<float> out) const {
  size_t done = 0;
  if (bits_ == 4) {
    if (first % 2 == 1 && !out.empty()) out[done++] = value_at(stream, first);
    const std::byte* next = stream + (first + done) / 2;
#pragma GCC unroll 8
    for (; done + 2 <= out.size(); done += 2) store(&out[done], pairs_[load<uint8_t>(next++)]);
  }
  for (; done < out.size(); ++done) out[done] = value_at(stream, first + done);
}

void unpack_across(const std::byte* words, const std::byte* next_words, unsigned shift,
                   unsigned bits, std::span<float> out) {
  HWY_DYNAMIC_DISPATCH(unpack_words)
  (words, next_words, static_cast<int>(shift), static_cast<int>(bits), out.data(), out.size());
}

void apply_scaling(const Scaling& scaling, uint64_t first, std::span<float> values) {
  HWY_DYNAMIC_DISPATCH(scale_values)(scaling, first, values.data(), values.size());
}

}  // namespace stfs
#endif
