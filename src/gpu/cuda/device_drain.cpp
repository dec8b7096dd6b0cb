#include "gpu/cuda/device_drain.h"

#include "base/scope_guard.h"

namespace stfs::gpu {

DeviceDrain::DeviceDrain(CUcontext context, const Ring& ring)
    : context_(context), ring_(ring), pinned_(ring.bytes()), arrivals_(ring.slot_count()) {}

void DeviceDrain::send(size_t slot, std::span<const Piece> pieces) {
  const ContextScope scope(context_);
  const std::lock_guard lock(mutex_);
  if (pinned_) {
    for (const Piece& piece : pieces) {
      driver().start_copy_to_device(piece.address, &ring_.slot(slot)[piece.slot_offset],
                                    piece.length, stream_.get());
    }
  } else {
    // A copy from unpinned memory returns while its last part is still on the bus.
    const ScopeGuard also_after_a_failure([] { driver().stream_wait.attempt(nullptr); });
    for (const Piece& piece : pieces)
      driver().copy_to_device(piece.address, &ring_.slot(slot)[piece.slot_offset], piece.length);
    driver().stream_wait(nullptr);
  }
  arrivals_[slot].record(stream_);
  sent_.push_back(slot);
}

size_t DeviceDrain::take_back() {
  const ContextScope scope(context_);
  std::unique_lock lock(mutex_);
  const size_t slot = sent_.at(0);
  lock.unlock();
  arrivals_[slot].wait();
  lock.lock();
  sent_.pop_front();
  return slot;
}

bool DeviceDrain::holds_slots() const {
  const std::lock_guard lock(mutex_);
  return !sent_.empty();
}

void DeviceDrain::finish() {
  stream_.wait();
  sent_.clear();
}

}  // namespace stfs::gpu
