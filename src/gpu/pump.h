// The copy engine: several threads read contents into the slots of a ring, and hand them to a
// drain, which empties them. The daemon and the client's local route differ only in the contents
// and the drain. A drain knows nothing of tensors: only slots, and where their bytes go.
#pragma once

#include <cstdint>
#include <span>

#include "base/bytes.h"
#include "base/descriptor.h"
#include "base/scope_guard.h"
#include "content/content.h"

namespace stfs::gpu {

// The memory through which bytes go to a GPU: a few slots, which another process can map too.
class Ring : Immovable {
 public:
  // Large enough that the bus, not the calls for each slot, sets the pace.
  static constexpr size_t slot_size = 4 * MiB;

  // Two for each filling thread: one to fill while the other is on the bus.
  static size_t usual_slot_count();

  explicit Ring(size_t slot_count);
  explicit Ring(Descriptor memory);  // Another process's ring.
  ~Ring();

  int descriptor() const { return memory_.get(); }
  MutableBytes bytes() const { return bytes_; }
  size_t slot_count() const { return bytes_.size() / slot_size; }
  MutableBytes slot(size_t index) const { return bytes_.subspan(index * slot_size, slot_size); }

 private:
  Descriptor memory_;
  MutableBytes bytes_;
};

// One copy out of a slot.
struct Piece {
  uint64_t address;  // On the device, as the draining process sees it.
  uint32_t slot_offset;
  uint32_t length;
};

class Drain : Immovable {
 public:
  virtual ~Drain() = default;

  // Starts the copies. The slot is the drain's until `take_back` returns it. Safe from any thread.
  virtual void send(size_t slot, std::span<const Piece> pieces) = 0;

  // Waits until the copies of a slot that was sent have arrived. For one thread at a time.
  virtual size_t take_back() = 0;
};

struct Transfer {
  const Content* content;
  uint64_t offset;
  uint64_t length;
  uint64_t address;
  uint64_t allocation;  // Any number that tells allocations apart: no copy may span two.
};

// Whether a cancellation also ends a read that is under way, with EINTR. A copy that is to be
// resumed must let reads finish, or a caller who is interrupted all the time would never get
// to the end.
enum class Reads : uint8_t { cancellable, run_to_their_end };

// Returns how many bytes were sent, counting through the transfers in order. That is all bytes
// unless the work is cancelled, which is not checked until the ring has gone round once.
//
// A content that cannot be read fails with EIO and its index; what was read of that slot is not
// sent. Whether this returns or fails, copies may still be on their way.
uint64_t pump(std::span<const Transfer> transfers, const Ring& ring, Drain& drain,
              Reads reads = Reads::cancellable);

}  // namespace stfs::gpu
