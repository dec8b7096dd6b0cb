// Reads a GGUF file: a magic number, a version, two counts, the keys, an entry for each tensor, and
// then the data, in which each tensor starts at a multiple of the alignment.
#pragma once

#include "format/formats.h"

namespace stfs {

Reader recognise_gguf(std::string_view start);

// Marks each NVFP4 tensor that has a `.scale` tensor, which may be in another part.
void mark_outer_scales(std::span<WeightFile> files);

}  // namespace stfs
