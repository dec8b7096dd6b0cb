// A dict of tensors as torch.save writes it, in the subset that `weights_only=True` accepts.
#pragma once

#include "content/content.h"
#include "format/tensor_list.h"

namespace stfs {

// Why the format cannot hold this tensor, or nothing if it can.
std::string_view pytorch_unsupported_reason(std::string_view name, Dtype dtype,
                                            std::span<const uint64_t> shape);

// The format can hold every tensor, and each gets a storage of its own. It holds no metadata.
ContentPtr make_pytorch(const TensorList& tensors, const MetadataView& metadata);

}  // namespace stfs
