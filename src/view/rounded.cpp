#include "view/computed_elements.h"

#include <bit>
#include <cmath>

#include "base/error.h"
#include "base/text.h"
#include "tensor/kernels/convert.h"
#include "view/tensor_content.h"

namespace stfs {
namespace {

// A float of at most 8 bits, as the list of its values.
class SmallFloat {
 public:
  explicit SmallFloat(Dtype dtype) {
    for (unsigned bits = 0; bits < 1U << bits_of(dtype); ++bits) {
      const auto byte = static_cast<std::byte>(bits);
      Code code{0, bits};
      convert(dtype, &byte, Dtype::f64, reinterpret_cast<std::byte*>(&code.value), 1);
      (std::isfinite(code.value) ? finite_ : others_).push_back(code);
    }
    std::ranges::sort(finite_, {}, [](const Code& code) { return order_of(code.value); });
  }

  std::optional<uint64_t> encode(double value) const {
    if (!std::isfinite(value)) return encode_nonfinite(value);
    const auto above =
        std::ranges::lower_bound(finite_.begin() + 1, finite_.end() - 1, order_of(value), {},
                                 [](const Code& code) { return order_of(code.value); });
    const Code& low = above[-1];
    const Code& high = *above;
    if (low.value == high.value) return high.bits;  // The two zeros.
    const double half = (high.value - low.value) / 2;
    if (value < low.value - half || value > high.value + half) return std::nullopt;
    const double middle = low.value + half;
    return value < middle || (value == middle && low.bits % 2 == 0) ? low.bits : high.bits;
  }

 private:
  struct Code {
    double value;
    unsigned bits;
  };

  // An order that puts -0 before 0.
  static std::pair<double, bool> order_of(double value) { return {value, !std::signbit(value)}; }

  std::optional<uint64_t> encode_nonfinite(double value) const {
    std::optional<uint64_t> some_nan;
    for (const Code& code : others_) {
      if (std::bit_cast<uint64_t>(code.value) == std::bit_cast<uint64_t>(value)) return code.bits;
      if (std::isnan(code.value) && (!some_nan || std::signbit(code.value) == std::signbit(value)))
        some_nan = code.bits;
    }
    return std::isnan(value) ? some_nan : std::nullopt;
  }

  std::vector<Code> finite_;
  std::vector<Code> others_;
};

std::optional<uint64_t> encode_integer(double value, Dtype dtype) {
  const bool is_signed = kind_of(dtype) == DtypeKind::signed_integer;
  const int bits = dtype == Dtype::boolean ? 1 : static_cast<int>(bits_of(dtype));
  const double end = std::ldexp(1, is_signed ? bits - 1 : bits);
  value = std::nearbyint(value);
  if (!(value >= (is_signed ? -end : 0) && value < end)) return std::nullopt;
  return value < 0 ? static_cast<uint64_t>(static_cast<int64_t>(value))
                   : static_cast<uint64_t>(value);
}

Tensor as_doubles(Tensor tensor) {
  tensor.convert_to(Dtype::f64);
  return tensor;
}

class RoundedElements final : public ComputedElements {
 public:
  // With `as_bytes`, each element is a byte that holds two of a 4-bit `target`.
  RoundedElements(const Tensor& tensor, Dtype target, bool as_bytes = false)
      : ComputedElements(as_bytes ? Dtype::u8 : target),
        tensor_(tensor),
        doubles_(as_doubles(tensor)),
        dtype_(target),
        values_in_each_(as_bytes ? 2 : 1) {
    draw_on(tensor);
    if (kind_of(target) == DtypeKind::floating) small_float_.emplace(target);
  }

  const Tensor* origin() const override { return &tensor_; }
  ElementsPtr packed_bytes() const override {
    return std::make_shared<RoundedElements>(tensor_, dtype_, true);
  }

 private:
  void compute(uint64_t first, uint64_t count, std::byte* out) const override {
    uint64_t index = first * values_in_each_;
    scan(doubles_, index * sizeof(double), count * values_in_each_ * sizeof(double),
         [&](Bytes piece) {
           for (size_t at = 0; at < piece.size(); out += width()) {
             uint64_t bits = 0;
             for (unsigned i = 0; i < values_in_each_; ++i, at += sizeof(double))
               bits |= encode(load<double>(&piece[at]), index++) << (i * bits_of(dtype_));
             std::memcpy(out, &bits, width());
           }
         });
  }

  uint64_t encode(double value, uint64_t index) const {
    const bool has_lost_digits =
        kind_of(tensor_.dtype()) != DtypeKind::floating && std::abs(value) >= 0x1p53;
    const auto bits = small_float_ ? small_float_->encode(value) : encode_integer(value, dtype_);
    if (bits && !has_lost_digits) return *bits;
    throw Damage(
        fmt::format("{}: the value {} at {} cannot be rounded to {}", tensor_.source().path(),
                    value, bracketed(position_of(index, tensor_.layout.shape())), code_of(dtype_)),
        EIO);
  }

  Tensor tensor_;
  TensorContent doubles_;
  Dtype dtype_;
  unsigned values_in_each_;
  std::optional<SmallFloat> small_float_;
};

}  // namespace

Tensor rounded_to(Tensor tensor, Dtype dtype) {
  if (tensor.dtype() == dtype) return tensor;
  if (!is_real(dtype)) fail(EINVAL, "values cannot be rounded to {}", code_of(dtype));
  if (is_conversion_target(dtype)) {
    tensor.convert_to(dtype);
    return tensor;
  }
  return {std::make_shared<RoundedElements>(tensor, dtype),
          Layout::row_major(tensor.layout.shape())};
}

}  // namespace stfs
