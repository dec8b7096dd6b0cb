// A dict of tensors as torch.save writes it, in the subset that `weights_only=True` accepts.
#pragma once

#include "content/content.h"
#include "format/tensor_list.h"

namespace stfs {

// Why the format cannot hold this tensor, or nothing if it can.
std::string_view pytorch_unsupported_reason(std::string_view name, Dtype dtype,
                                            std::span<const uint64_t> shape);

uint64_t pytorch_header_cost(std::string_view name, std::span<const uint64_t> shape,
                             uint64_t data_size);

// Every tensor must be one that the format can hold. Each gets a storage of its own, which its
// aliases share. The format holds no metadata.
ContentPtr make_pytorch(const TensorList& tensors, const MetadataView& metadata);

}  // namespace stfs
