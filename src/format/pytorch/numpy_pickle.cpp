#include "format/pytorch/numpy_pickle.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "base/checked.h"
#include "base/error.h"
#include "base/text.h"
#include "io/held_bytes.h"
#include "tensor/kernels/convert.h"

namespace stfs {
namespace {

using pickle::Value;

// NumPy 2 renamed numpy.core to numpy._core.
std::string_view core_function(Value callable) {
  for (const std::string_view core : {"numpy.core.", "numpy._core."}) {
    if (callable.global().starts_with(core)) return callable.global().substr(core.size());
  }
  return {};
}

// It is pickled as dtype('f4', ...), with the byte order second in its state.
struct NumpyDtype {
  explicit NumpyDtype(Value value) {
    if (const pickle::Object* object = value.object()) {
      code = object->arguments[0].string();
      big_endian = object->state[1].string() == ">";
    }
  }

  std::optional<Dtype> dtype() const {
    using enum Dtype;
    constexpr auto codes = std::to_array<std::pair<std::string_view, Dtype>>({{"b1", boolean},
                                                                              {"i1", i8},
                                                                              {"i2", i16},
                                                                              {"i4", i32},
                                                                              {"i8", i64},
                                                                              {"u1", u8},
                                                                              {"u2", u16},
                                                                              {"u4", u32},
                                                                              {"u8", u64},
                                                                              {"f2", f16},
                                                                              {"f4", f32},
                                                                              {"f8", f64},
                                                                              {"c8", c64},
                                                                              {"c16", c128}});
    for (const auto& [known, ours] : codes) {
      if (code == known) return ours;
    }
    return std::nullopt;
  }

  std::string_view code;
  bool big_endian = false;
};

struct ArrayParts {
  Value data;
  Value dtype;
  Value shape;
  bool is_fortran;
  Value axis_order;  // In protocol 5, for an array that is contiguous in some other order.
};

ArrayParts parts_of(const pickle::Object& array) {
  if (core_function(array.callable) == "numeric._frombuffer") {
    const Value& given = array.arguments;
    return {given[0], given[1], given[2], given[3].string() == "F", given[4]};
  }
  const Value& state = array.state;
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

bool is_numpy_array(Value callable) {
  return is_one_of(core_function(callable), {"multiarray._reconstruct", "numeric._frombuffer"});
}

TorchTensor rebuild_numpy_array(const pickle::Object& array, WeightFile& file, Budget& budget) {
  const ArrayParts parts = parts_of(array);
  const NumpyDtype type(parts.dtype);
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

std::optional<std::string> numpy_scalar(Value value) {
  const pickle::Object* call = value.object();
  if (call == nullptr || core_function(call->callable) != "multiarray.scalar") return std::nullopt;
  const NumpyDtype type(call->arguments[0]);
  const std::optional<Dtype> dtype = type.dtype();
  const std::string_view stored = call->arguments[1].string();
  if (!dtype || !is_real(*dtype) || stored.size() != width_of(*dtype)) return std::nullopt;

  std::array<std::byte, sizeof(uint64_t)> bytes{};
  std::copy_n(bytes_of(stored).data(), stored.size(), bytes.data());
  if (type.big_endian) swap_bytes(*dtype, MutableBytes(bytes).first(stored.size()));
  const auto bits = load<uint64_t>(bytes.data());
  const unsigned unused = 64 - bits_of(*dtype);
  switch (kind_of(*dtype)) {
    case DtypeKind::boolean: return bits != 0 ? "True" : "False";
    case DtypeKind::unsigned_integer: return std::to_string(bits);
    case DtypeKind::signed_integer:
      return std::to_string(static_cast<int64_t>(bits << unused) >> unused);
    default: break;
  }
  if (*dtype == Dtype::f64) return pickle::real_to_string(load<double>(bytes.data()));
  std::array<std::byte, sizeof(double)> widened;
  convert(*dtype, bytes.data(), Dtype::f64, widened.data(), 1);
  return pickle::real_to_string(load<double>(widened.data()));
}

}  // namespace stfs
