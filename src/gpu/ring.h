// The memory through which bytes go to a GPU: a few slots, which another process can map too.
#pragma once

#include "base/bytes.h"
#include "base/descriptor.h"

namespace stfs::gpu {

class Ring {
 public:
  // Large enough that the bus, not the calls for each slot, sets the pace.
  static constexpr size_t slot_size = 4 * MiB;

  // Two for each filling thread: one to fill while the other is on the bus.
  static size_t usual_slot_count();

  explicit Ring(size_t slot_count);
  explicit Ring(Descriptor memory);  // Another process's ring.
  Ring(const Ring&) = delete;
  Ring& operator=(const Ring&) = delete;
  ~Ring();

  int descriptor() const { return memory_.get(); }
  MutableBytes bytes() const { return bytes_; }
  size_t slot_count() const { return bytes_.size() / slot_size; }
  MutableBytes slot(size_t index) const { return bytes_.subspan(index * slot_size, slot_size); }

 private:
  Descriptor memory_;
  MutableBytes bytes_;
};

}  // namespace stfs::gpu
