// NumPy's names of dtypes, which .npy files and pickles share.
#pragma once

#include "tensor/dtype.h"

namespace stfs {

// `code` has no byte order: "f4", or a class such as "ml_dtypes.bfloat16".
std::optional<Dtype> dtype_of_numpy(std::string_view code);

}  // namespace stfs
