// Reads and writes safetensors files. The reader reads the header and nothing else; the writer lays
// files out as the reference library does.
#pragma once

#include <string>

#include "content/content.h"
#include "format/formats.h"
#include "format/tensor_list.h"

namespace stfs {

// The length that a file's first eight bytes give, if a JSON object may follow them.
std::optional<uint64_t> claimed_header_size(std::string_view start);

Reader recognise_safetensors(std::string_view start);

// Why the format cannot hold this tensor, or nothing if it can.
std::string_view safetensors_unsupported_reason(std::string_view name, Dtype dtype,
                                                std::span<const uint64_t> shape);

// The reference library refuses a larger header.
inline constexpr uint64_t max_safetensors_header = 100'000'000;

uint64_t safetensors_header_cost(std::string_view name, std::span<const uint64_t> shape,
                                 uint64_t data_size);

// Every tensor must be one that the format can hold, and the metadata must be UTF-8. A range inside
// one tensor is still served from its mapping.
ContentPtr make_safetensors(const TensorList& tensors, const MetadataView& metadata);

// A file of one tensor. Fails with EINVAL if the format cannot hold it.
ContentPtr make_single_safetensors(std::string_view name, const Tensor& tensor);

}  // namespace stfs
