#include "format/pickle/numpy_types.h"

#include <algorithm>
#include <array>

#include "base/checked.h"
#include "base/unicode.h"
#include "format/npy/npy.h"
#include "tensor/kernels/convert.h"
#include "tensor/kernels/encoding.h"

namespace stfs::pickle {
namespace {

using enum Dtype;

std::string from_utf32(std::string_view stored, bool big_endian) {
  std::string text;
  for (size_t i = 0; i + sizeof(char32_t) <= stored.size(); i += sizeof(char32_t)) {
    const auto unit = load<uint32_t>(&stored[i]);
    text += utf8_of(big_endian ? __builtin_bswap32(unit) : unit);
  }
  return text;
}

}  // namespace

// NumPy 2 renamed numpy.core to numpy._core.
std::string_view numpy_core_function(Value callable) {
  for (const std::string_view core : {"numpy.core.", "numpy._core."}) {
    if (callable.global().starts_with(core)) return callable.global().substr(core.size());
  }
  return {};
}

// A dtype is pickled as dtype('f4', ...), with the byte order second in its state.
NumpyDtype::NumpyDtype(Value value) {
  if (const Object* object = value.object()) {
    const Value type = object->arguments[0];
    code = type.is(Kind::global) ? type.global() : type.string();
    big_endian = object->state[1].string() == ">";
  }
}

std::optional<Dtype> NumpyDtype::dtype() const {
  return dtype_of_numpy(code);
}

std::optional<Value> numpy_scalar(Value dtype, std::string_view stored, std::string& text) {
  const NumpyDtype type(dtype);
  if (type.code.starts_with('U') || type.code.starts_with('S')) {
    text = type.code[0] == 'U' ? from_utf32(stored, type.big_endian) : std::string(stored);
    text.resize(text.find_last_not_of('\0') + 1);
    return Value(type.code[0] == 'U' ? Kind::text : Kind::bytes, text);
  }
  const std::optional<Dtype> own = type.dtype();
  if (!own || !is_real(*own) || stored.size() != width_of(*own)) return std::nullopt;

  std::array<std::byte, sizeof(uint64_t)> bytes{};
  std::ranges::copy(bytes_of(stored), bytes.begin());
  if (type.big_endian) swap_bytes(*own, MutableBytes(bytes).first(stored.size()));
  const auto bits = load<uint64_t>(bytes.data());
  const unsigned unused = 64 - bits_of(*own);
  switch (kind_of(*own)) {
    case DtypeKind::boolean: return Value(Kind::boolean, bits != 0 ? 1 : 0);
    case DtypeKind::signed_integer:
      return Value(Kind::integer, static_cast<int64_t>(bits << unused) >> unused);
    case DtypeKind::unsigned_integer:
      if (bits <= max_size) return Value(Kind::integer, static_cast<int64_t>(bits));
      text = std::to_string(bits);
      return Value(Kind::long_integer, text);
    default: break;
  }
  std::array<std::byte, sizeof(double)> widened = bytes;
  if (*own != f64) convert(*own, bytes.data(), f64, widened.data(), 1);
  return Value(load<double>(widened.data()));
}

}  // namespace stfs::pickle
