// The emptying end of a ring. It knows nothing of tensors: only slots, and where their bytes go.
#pragma once

#include <cstdint>
#include <span>

namespace stfs::gpu {

// One copy out of a slot.
struct Piece {
  uint64_t address;  // On the device, as the draining process sees it.
  uint32_t slot_offset;
  uint32_t length;
};

class Drain {
 public:
  Drain() = default;
  Drain(const Drain&) = delete;
  Drain& operator=(const Drain&) = delete;
  virtual ~Drain() = default;

  // Starts the copies. The slot is the drain's until `take_back` returns it. Safe from any thread.
  virtual void send(size_t slot, std::span<const Piece> pieces) = 0;

  // Waits until the copies of a slot that was sent have arrived. For one thread at a time.
  virtual size_t take_back() = 0;
};

}  // namespace stfs::gpu
