// Reads of hashes, statistics, pictures and reports. Each runs on a thread of its own, at a low
// priority, so that it holds no FUSE worker.
//
// A disk's reads never fail with EINTR, and programs such as awk and sort do not expect it. So only
// a signal that asks the reader to end stops a read. Any other, such as a timer's or Ctrl-Z, waits.
#pragma once

#include <fuse_lowlevel.h>

#include <optional>
#include <stop_token>

#include "base/thread_pool.h"
#include "content/content.h"

namespace stfs {

class SlowReads {
 public:
  ~SlowReads() { stop(); }

  // Replies later, unless this throws.
  void start(fuse_req_t request, ContentPtr content, uint64_t offset, size_t length);

  // Stops all work, and returns when every request has had its reply.
  void stop();

 private:
  std::stop_source closing_;
  // No limit: a read in a queue could not be interrupted, and would wait for strangers' work.
  std::optional<ThreadPool> threads_{std::in_place, SIZE_MAX};
};

}  // namespace stfs
