// The values of a tensor of a block type, decoded as they are read.
#pragma once

#include "view/elements.h"

namespace stfs {

// The blocks start at byte `origin` of `storage`, and their type has a decoder. Each value is
// computed as F32, and rounded once to `dtype`.
ElementsPtr make_block_values(const Storage& storage, uint64_t origin, Dtype type, Dtype dtype);

}  // namespace stfs
