// The copy engine: several threads read contents into the slots of a ring, and hand them to a
// drain. The daemon and the client's local route differ only in the contents and the drain.
#pragma once

#include "base/function_ref.h"
#include "content/content.h"
#include "gpu/drain.h"
#include "gpu/ring.h"

namespace stfs::gpu {

struct Transfer {
  const Content* content;
  uint64_t offset;
  uint64_t length;
  uint64_t address;
  uint64_t allocation;  // Any number that tells them apart: no copy may span two.
};

// Returns how many bytes were sent, counting through the transfers in order. That is all of them
// unless `should_stop` said so, and it is not asked before the ring has gone round once: a caller
// who is interrupted all the time still gets to the end.
//
// A content that cannot be read fails with EIO and its index; what was read of that slot is not
// sent. Whether this returns or fails, copies may still be on their way.
uint64_t pump(std::span<const Transfer> transfers, const Ring& ring, Drain& drain,
              FunctionRef<bool()> should_stop);

}  // namespace stfs::gpu
