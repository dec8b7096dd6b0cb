#include "gpu/cuda/device_drain.h"

namespace stfs::gpu {

DeviceDrain::DeviceDrain(CUcontext context, const Ring& ring)
    : context_(context), ring_(ring), pinned_(ring.bytes()), arrivals_(ring.slot_count()) {}

void DeviceDrain::send(size_t slot, std::span<const Piece> pieces) {
  const ContextScope scope(context_);
  const std::lock_guard lock(mutex_);
  for (const Piece& piece : pieces) {
    driver().start_copy_to_device(piece.address, ring_.slot(slot).data() + piece.slot_offset,
                                  piece.length, stream_.get());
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
