#include "format/pytorch/torch_dtype.h"

#include <algorithm>
#include <array>

namespace stfs {
namespace {

using enum Dtype;

// The first entry for one of our dtypes is the one to write.
constexpr auto torch_dtypes = std::to_array<TorchDtype>({
    {"float32", "FloatStorage", 4, f32},
    {"bfloat16", "BFloat16Storage", 2, bf16},
    {"float16", "HalfStorage", 2, f16},
    {"float64", "DoubleStorage", 8, f64},
    {"int64", "LongStorage", 8, i64},
    {"int32", "IntStorage", 4, i32},
    {"int16", "ShortStorage", 2, i16},
    {"int8", "CharStorage", 1, i8},
    {"uint8", "ByteStorage", 1, u8},
    {"bool", "BoolStorage", 1, boolean},
    {"complex64", "ComplexFloatStorage", 8, c64},
    {"complex128", "ComplexDoubleStorage", 16, c128},
    {"uint16", "", 2, u16},
    {"uint32", "", 4, u32},
    {"uint64", "", 8, u64},
    {"float8_e5m2", "", 1, f8_e5m2},
    {"float8_e4m3fn", "", 1, f8_e4m3},
    {"float8_e5m2fnuz", "", 1, f8_e5m2fnuz},
    {"float8_e4m3fnuz", "", 1, f8_e4m3fnuz},
    {"float8_e8m0fnu", "", 1, f8_e8m0},
    {"float4_e2m1fn_x2", "", 1, f4},
    {"qint8", "QInt8Storage", 1, i8},
    {"quint8", "QUInt8Storage", 1, u8},
    {"qint32", "QInt32Storage", 4, i32},
    {"quint4x2", "QUInt4x2Storage", 1, std::nullopt},
    {"quint2x4", "QUInt2x4Storage", 1, std::nullopt},
});

template <class Field, class Key>
const TorchDtype* find_by(Field TorchDtype::*field, const Key& key) {
  const auto found = std::find_if(torch_dtypes.begin(), torch_dtypes.end(),
                                  [&](const TorchDtype& type) { return type.*field == key; });
  return found == torch_dtypes.end() ? nullptr : &*found;
}

}  // namespace

const TorchDtype* torch_dtype_named(std::string_view name) {
  return find_by(&TorchDtype::name, name);
}

const TorchDtype* torch_dtype_of_storage(std::string_view storage_class) {
  if (storage_class == "UntypedStorage" || storage_class == "_UntypedStorage") {
    return torch_dtype_for(u8);
  }
  return storage_class.empty() ? nullptr : find_by(&TorchDtype::storage_class, storage_class);
}

const TorchDtype* torch_dtype_for(Dtype dtype) {
  return find_by(&TorchDtype::dtype, dtype);
}

}  // namespace stfs
