// Safetensors files, as the reference library writes them.
#pragma once

#include <string>

#include "view/content.h"
#include "view/tensor.h"

namespace stfs {

// One tensor's member of a header, "name":{...}, with its data starting at `offset`.
std::string safetensors_entry(std::string_view name, const Tensor& tensor, uint64_t offset);

// Why the format cannot hold this tensor, or nothing if it can.
std::string_view safetensors_objection(std::string_view name, Dtype dtype);

// A file of one tensor. Fails with EINVAL if there is an objection.
ContentPtr make_safetensors(std::string_view name, const Tensor& tensor);

}  // namespace stfs
