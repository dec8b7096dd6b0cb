#include "format/pytorch/numpy_pickle.h"

#include <algorithm>
#include <numeric>

#include "base/checked.h"
#include "base/error.h"
#include "base/text.h"
#include "format/pickle/numpy_types.h"
#include "io/held_bytes.h"

namespace stfs {
namespace {

using pickle::Value;

using pickle::numpy_core_function;

constexpr std::string_view reconstruct = "multiarray._reconstruct";
constexpr std::string_view masked_array = "numpy.ma.core._mareconstruct";

// dill and JAX pickle an array as a call of their own, with (_reconstruct, its arguments, state).
bool is_wrapped(const pickle::Object& array) {
  return numpy_core_function(array.arguments[0]) == reconstruct &&
         array.arguments[2].is(pickle::Kind::tuple);
}

struct ArrayParts {
  Value data;
  Value dtype;
  Value shape;
  bool is_fortran;
  Value axis_order;  // In protocol 5, for an array that is contiguous in some other order.
};

ArrayParts parts_of(const pickle::Object& array) {
  if (numpy_core_function(array.callable) == "numeric._frombuffer") {
    const Value& given = array.arguments;
    return {given[0], given[1], given[2], given[3].string() == "F", given[4]};
  }
  const Value state = is_wrapped(array) ? array.arguments[2] : array.state;
  const size_t skipped = state.items().size() == 4 ? 0 : 1;  // The oldest have no version first.
  return {state[skipped + 3], state[skipped + 1], state[skipped], state[skipped + 2].number() != 0};
}

Shape dense_strides(const Shape& shape, bool is_fortran) {
  Shape strides(shape.size());
  uint64_t stride = 1;
  for (size_t i = 0; i < shape.size(); ++i) {
    const size_t axis = is_fortran ? i : shape.size() - 1 - i;
    strides[axis] = stride;
    stride *= shape[axis];
  }
  return strides;
}

void transpose(TorchTensor& tensor, const Shape& order) {
  Shape axes(tensor.shape.size());
  std::iota(axes.begin(), axes.end(), 0);
  if (!std::is_permutation(order.begin(), order.end(), axes.begin(), axes.end())) {
    fail_damaged("has shape {}, but the axis order {}", bracketed(tensor.shape), bracketed(order));
  }
  const TorchTensor stored = tensor;
  for (size_t i = 0; i < order.size(); ++i) {
    tensor.shape[i] = stored.shape[order[i]];
    tensor.strides[i] = stored.strides[order[i]];
  }
}

}  // namespace

bool is_numpy_array(const pickle::Object& object) {
  return is_one_of(numpy_core_function(object.callable), {reconstruct, "numeric._frombuffer"}) ||
         is_wrapped(object) || object.callable.global() == masked_array;
}

TorchTensor rebuild_numpy_array(const pickle::Object& array, WeightFile& file, Budget& budget) {
  if (array.callable.global() == masked_array) {
    fail_unsupported(
        "is a masked NumPy array, whose values would mislead without the mask; save its filled() "
        "instead");
  }
  const ArrayParts parts = parts_of(array);
  const pickle::NumpyDtype type(parts.dtype);
  const std::optional<Dtype> dtype = type.dtype();
  if (!dtype)
    fail_unsupported("is a NumPy array of dtype {}, which has no code here", quote(type.code));
  if (!parts.data.is(pickle::Kind::bytes)) fail_unsupported("is a NumPy array without its bytes");

  TorchTensor tensor{.shape = parse_axes(parts.shape, "shape")};
  const std::string_view data = parts.data.string();
  if (tensor.shape.size() <= max_rank && byte_count(*dtype, tensor.shape) != data.size()) {
    fail_damaged("is a NumPy array of {} with shape {}, but has {}", code_of(*dtype),
                 bracketed(tensor.shape), plural(data.size(), "byte"));
  }
  tensor.strides = dense_strides(tensor.shape, parts.is_fortran);
  if (parts.axis_order.is_container())
    transpose(tensor, parse_axes(parts.axis_order, "axis order"));

  budget.spend(data.size());
  file.decoded.push_back(std::make_unique<HeldBytes>(*file.source, data));
  tensor.storage = {file.decoded.back().get(), 0, data.size(), torch_dtype_for(*dtype),
                    type.big_endian};
  return tensor;
}

}  // namespace stfs
