// PyTorch's names for element types, for the reader of checkpoints and for their writer.
#pragma once

#include <cstddef>
#include <optional>
#include <string_view>

#include "tensor/dtype.h"

namespace stfs {

struct TorchDtype {
  std::string_view name;           // As in torch.float32, without "torch.".
  std::string_view storage_class;  // Likewise. Empty for the newer ones, whose storage is untyped.
  size_t width;                    // An F4 element of torch's is a byte that holds two of ours.
  std::optional<Dtype> dtype;      // Nothing if we have no type for it.
};

// These give null if there is none.
const TorchDtype* torch_dtype_named(std::string_view name);
const TorchDtype* torch_dtype_of_storage(std::string_view storage_class);
const TorchDtype* torch_dtype_for(Dtype dtype);

}  // namespace stfs
