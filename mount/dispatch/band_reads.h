// Reads of a transposed array. Each request alone would use a few bytes of every cache line that
// it fetches, so a request waits for those queued behind it, and one pass makes all their bytes.
#pragma once

#include <fuse_lowlevel.h>

#include <array>
#include <atomic>
#include <chrono>
#include <mutex>

#include "content/content.h"

namespace stfs {

class BandReads {
 public:
  // Takes over the request. Whoever calls this must go on to call `serve_waiting`.
  void add(fuse_req_t request, ContentPtr content, uint64_t offset, size_t length) noexcept;

  bool has_waiting() const { return has_waiting_; }

  // While the kernel has more requests, a batch is given a moment to grow.
  void serve_waiting(bool may_grow) noexcept;

 private:
  static constexpr size_t largest_batch = 8 * MiB;

  struct Batch {
    struct Read {
      fuse_req_t request;
      size_t length;
    };
    ContentPtr content;
    uint64_t offset = 0;
    uint64_t length = 0;
    std::chrono::steady_clock::time_point started;
    size_t count = 0;
    std::array<Read, 64> reads;
  };

  struct Buffer {
    std::mutex in_use;
    std::unique_ptr<std::byte[]> bytes;
  };

  Batch take_waiting();
  void serve(const Batch& batch) noexcept;

  std::mutex mutex_;
  Batch waiting_;
  std::atomic<bool> has_waiting_ = false;
  std::array<Buffer, 4> buffers_;  // Shared, so that memory does not grow with the threads.
};

}  // namespace stfs
