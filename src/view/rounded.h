// Rounds a tensor's values to any real dtype, integers and 8-bit floats included.
#pragma once

#include "view/tensor.h"

namespace stfs {

// Each value is rounded once, to nearest even. Only F16, BF16, F32 and F64 overflow to infinity. In
// any other dtype a value that does not fit fails its read with EIO, since nothing can stand for
// it.
Tensor rounded_to(Tensor tensor, Dtype dtype);

}  // namespace stfs
