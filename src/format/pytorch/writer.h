// A dict of tensors as torch.save writes it, in the subset that `weights_only=True` accepts.
#pragma once

#include "content/content.h"
#include "format/tensor_list.h"

namespace stfs {

// Why the format cannot hold this tensor, or nothing if it can.
std::string_view pytorch_unsupported_reason(std::string_view name, Dtype dtype,
                                            std::span<const uint64_t> shape);

// There is no objection to any tensor. Each gets a storage of its own.
ContentPtr make_pytorch(const TensorList& tensors);

}  // namespace stfs
