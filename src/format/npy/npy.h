// Reads and writes NumPy's files. A .npy file is one array, named after the file. An .npz file is a
// zip of .npy files.
#pragma once

#include "content/content.h"
#include "format/formats.h"
#include "tensor/dtype.h"
#include "view/tensor.h"

namespace stfs {

// The dtype that NumPy calls `code`, in a .npy file or a pickle. `code` has no byte order: "f4", or
// a class such as "ml_dtypes.bfloat16".
std::optional<Dtype> dtype_of_numpy(std::string_view code);

Reader recognise_numpy(std::string_view start);

// "w" for "w.npy"; nothing for any other ending.
std::optional<std::string_view> npy_stem(std::string_view name);

// The array that a .npy file of `tensor` holds: types that NumPy lacks are widened to F32.
Tensor widen_for_numpy(Tensor tensor);

ContentPtr make_npy(const Tensor& tensor);

}  // namespace stfs
