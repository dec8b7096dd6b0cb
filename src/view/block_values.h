// The values of a tensor of a block type. They are presented as a Storage that decodes whatever is
// read from it, so slices and transpositions gather from them as from any file that is not mapped.
#pragma once

#include "view/elements.h"

namespace stfs {

// The blocks start at byte `origin` of `storage`, and their type has a decoder. Each value is
// computed as F32, and rounded once to `dtype`.
ElementsPtr make_block_values(const Storage& storage, uint64_t origin, Dtype type, Dtype dtype);

}  // namespace stfs
