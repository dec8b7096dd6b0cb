#include "format/npy/npy.h"

#include <fmt/format.h>

#include "base/checked.h"
#include "content/joined.h"
#include "view/tensor_content.h"

namespace stfs {
namespace {

std::string type_string(Dtype dtype) {
  char kind = 'f';
  switch (kind_of(dtype)) {
    case DtypeKind::boolean: kind = 'b'; break;
    case DtypeKind::unsigned_integer: kind = 'u'; break;
    case DtypeKind::signed_integer: kind = 'i'; break;
    case DtypeKind::complex: kind = 'c'; break;
    default: break;
  }
  return fmt::format("{}{}{}", width_of(dtype) == 1 ? '|' : '<', kind, width_of(dtype));
}

std::string python_tuple(const Shape& shape) {
  return fmt::format("({}{})", fmt::join(shape, ", "), shape.size() == 1 ? "," : "");
}

std::string header_for(const Tensor& tensor) {
  constexpr size_t alignment = 64;
  std::string header("\x93NUMPY\1\0", 8);
  std::string description =
      fmt::format("{{'descr': '{}', 'fortran_order': False, 'shape': {}, }}",
                  type_string(tensor.dtype()), python_tuple(tensor.layout.shape()));
  const size_t before = header.size() + sizeof(uint16_t);
  description.resize(round_up(before + description.size() + 1, alignment) - before, ' ');
  description.back() = '\n';
  append_bytes(header, static_cast<uint16_t>(description.size()));
  return header + description;
}

}  // namespace

Tensor widen_for_numpy(Tensor tensor) {
  const Dtype dtype = tensor.dtype();
  const bool is_small_float = kind_of(dtype) == DtypeKind::floating && bits_of(dtype) <= 8;
  if (is_small_float || is_packed(dtype) || dtype == Dtype::bf16) tensor.convert_to(Dtype::f32);
  return tensor;
}

ContentPtr make_npy(const Tensor& tensor) {
  const Tensor held = widen_for_numpy(tensor);
  return make_joined({make_literal(header_for(held)), std::make_shared<TensorContent>(held)});
}

}  // namespace stfs
