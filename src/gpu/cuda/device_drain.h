// The drain that talks to the driver: it pins a ring, and empties it with asynchronous copies.
// Where pinning is refused, each slot goes through the driver's own buffers, and is waited for.
#pragma once

#include <deque>
#include <mutex>
#include <vector>

#include "gpu/cuda/resources.h"
#include "gpu/pump.h"

namespace stfs::gpu {

class DeviceDrain final : public Drain {
 public:
  // `context` must be current here and in the destructor, which waits for all copies.
  DeviceDrain(CUcontext context, const Ring& ring);

  void send(size_t slot, std::span<const Piece> pieces) override;
  size_t take_back() override;

  bool is_pinned() const { return static_cast<bool>(pinned_); }
  bool holds_slots() const;

  // Waits for all copies, and gives up all slots. The context must be current, and nobody may send.
  void finish();

 private:
  CUcontext context_;
  const Ring& ring_;
  Pinned pinned_;
  std::vector<Event> arrivals_;  // One for each slot.
  Stream stream_;
  mutable std::mutex mutex_;
  std::deque<size_t> sent_;  // In the stream's order.
};

}  // namespace stfs::gpu
