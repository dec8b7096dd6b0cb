#include "support/scalar_twins.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace stfs::test {
namespace {

static_assert(std::numeric_limits<long double>::digits >= 64, "it must hold any integer");
constexpr long double infinity = std::numeric_limits<long double>::infinity();
constexpr long double not_a_number = std::numeric_limits<long double>::quiet_NaN();

struct FloatFormat {
  int exponent_bits, mantissa_bits, bias;
  bool is_ieee;

  uint64_t top_exponent() const { return (uint64_t{1} << exponent_bits) - 1; }
  uint64_t one() const { return uint64_t{1} << mantissa_bits; }
  uint64_t sign() const { return one() << exponent_bits; }
};

FloatFormat format_of(Dtype dtype) {
  switch (dtype) {
    case Dtype::f4: return {2, 1, 1, false};
    case Dtype::f8_e4m3: return {4, 3, 7, false};
    case Dtype::f8_e4m3fnuz: return {4, 3, 8, false};
    case Dtype::f8_e5m2fnuz: return {5, 2, 16, false};
    case Dtype::f8_e5m2: return {5, 2, 15, true};
    case Dtype::f16: return {5, 10, 15, true};
    case Dtype::bf16: return {8, 7, 127, true};
    case Dtype::f32: return {8, 23, 127, true};
    default: return {11, 52, 1023, true};
  }
}

long double float_value(Dtype dtype, uint64_t code) {
  if (dtype == Dtype::f8_e8m0) {
    return code == 255 ? not_a_number : std::ldexp(1.0L, static_cast<int>(code) - 127);
  }
  const bool lacks_negative_zero = dtype == Dtype::f8_e4m3fnuz || dtype == Dtype::f8_e5m2fnuz;
  if (lacks_negative_zero && code == 0x80) return not_a_number;
  if (dtype == Dtype::f8_e4m3 && (code & 0x7F) == 0x7F) return not_a_number;

  const FloatFormat format = format_of(dtype);
  const uint64_t mantissa = code % format.one();
  const uint64_t exponent = code / format.one() & format.top_exponent();
  const int power = std::max(static_cast<int>(exponent), 1) - format.bias - format.mantissa_bits;
  long double magnitude =
      std::ldexp(static_cast<long double>(mantissa + (exponent > 0 ? format.one() : 0)), power);
  if (format.is_ieee && exponent == format.top_exponent()) {
    magnitude = mantissa == 0 ? infinity : std::nanl("");
  }
  return (code & format.sign()) != 0 ? -magnitude : magnitude;
}

}  // namespace

long double value_of(Dtype dtype, uint64_t code) {
  const unsigned unused = 64 - bits_of(dtype);
  code = code << unused >> unused;
  switch (kind_of(dtype)) {
    case DtypeKind::boolean: return code != 0 ? 1 : 0;
    case DtypeKind::unsigned_integer: return code;
    case DtypeKind::signed_integer: return static_cast<int64_t>(code << unused) >> unused;
    default: return float_value(dtype, code);
  }
}

uint64_t nearest_code(Dtype target, long double value) {
  const FloatFormat format = format_of(target);
  const uint64_t infinite = format.top_exponent() * format.one();
  if (std::isnan(value)) return infinite + format.one() / 2;
  const uint64_t sign = std::signbit(value) ? format.sign() : 0;
  if (value == 0) return sign;
  if (std::ilogb(value) > format.bias) return sign + infinite;

  const int exponent = std::max(std::ilogb(value), 1 - format.bias);
  const long double steps = std::rint(std::ldexp(std::abs(value), format.mantissa_bits - exponent));
  // A mantissa that rounds up to the next power of two carries into the exponent.
  return sign + (exponent + format.bias - 1) * format.one() + static_cast<uint64_t>(steps);
}

}  // namespace stfs::test
