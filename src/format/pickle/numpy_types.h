// NumPy's dtypes and scalars, as they are pickled.
#pragma once

#include "format/pickle/value.h"
#include "tensor/dtype.h"

namespace stfs::pickle {

// A function's name within NumPy's core, such as "multiarray.scalar"; empty for any other.
std::string_view numpy_core_function(Value callable);

struct NumpyDtype {
  explicit NumpyDtype(Value value);

  std::optional<Dtype> dtype() const;

  std::string_view code;  // Such as "f4"; or a class, such as "ml_dtypes.bfloat16".
  bool big_endian = false;
};

// The plain value of a number or a string, or nothing. A result that has text points into `text`.
std::optional<Value> numpy_scalar(Value dtype, std::string_view stored, std::string& text);

}  // namespace stfs::pickle
