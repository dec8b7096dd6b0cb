// The reader of safetensors files. It reads the header and nothing else.
#pragma once

#include "format/formats.h"

namespace stfs {

// The length that a file's first eight bytes give, if a JSON object may follow them.
std::optional<uint64_t> claimed_header_size(std::string_view start);

Reader recognise_safetensors(std::string_view start);

}  // namespace stfs
