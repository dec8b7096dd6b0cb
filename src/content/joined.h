// Contents made of a string, and of other contents end to end.
#pragma once

#include <string>
#include <vector>

#include "content/content.h"

namespace stfs {

ContentPtr make_literal(std::string bytes);

// A range inside one part is still served from that part's mapping. Fails with EFBIG on overflow.
ContentPtr make_joined(std::vector<ContentPtr> parts);

// For contents made piece by piece: copies what follows `skipped` bytes of `piece` to `out`, as far
// as it fits, and returns the rest of `out`.
MutableBytes copy_piece(std::string_view piece, uint64_t skipped, MutableBytes out);

}  // namespace stfs
