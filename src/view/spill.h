// Room on a disk, for a result that is too large for the memory budget and too costly to make in
// parts. It is a file with no name in $TMPDIR or /var/tmp, which the kernel may page out.
#pragma once

#include "runtime/cache.h"

namespace stfs {

// Whether it would take at most a quarter of the free room.
bool can_spill(uint64_t size);

std::shared_ptr<Pages> make_spill(uint64_t size);

}  // namespace stfs
