// Safetensors files, as the reference library writes them.
#pragma once

#include <map>
#include <string>

#include "content/content.h"
#include "format/tensor_list.h"

namespace stfs {

// Why the format cannot hold this tensor, or nothing if it can.
std::string_view safetensors_unsupported_reason(std::string_view name, Dtype dtype);

// There is no objection to any tensor, and the metadata is UTF-8. A range inside one tensor is
// still served from its mapping.
ContentPtr make_safetensors(const TensorList& tensors,
                            const std::map<std::string_view, std::string_view>& metadata);

// A file of one tensor. Fails with EINVAL if there is an objection.
ContentPtr make_safetensors(std::string_view name, const Tensor& tensor);

}  // namespace stfs
