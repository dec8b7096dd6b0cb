// Tunes malloc for the daemon's two phases: reading the headers, and serving.
#pragma once

#include <atomic>
#include <cstdint>

#include "base/bytes.h"

namespace stfs {

// Freed memory is reused from now on, since a fresh page costs a fault.
void keep_freed_memory();

// What is free goes back to the system, and so will every large buffer from now on.
void release_freed_memory();

// Returns the whole pages of a buffer that stays allocated. Their contents are lost.
void release_pages(MutableBytes buffer);

// Returns the pages of many small objects, which malloc would keep for ever, as they are freed.
class HeapTrimmer {
 public:
  void note_freed(uint64_t count, uint64_t left);

 private:
  std::atomic<uint64_t> freed_ = 0;      // Since the last trim.
  std::atomic<uint64_t> survivors_ = 0;  // Of the last trim.
};

}  // namespace stfs
