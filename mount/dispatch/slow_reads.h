// Reads of hashes, statistics, pictures and reports. Each runs on a thread of its own, at a low
// priority, so that it holds no FUSE worker; an interrupt from the reader stops it.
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

  // Replies later, unless this throws. With `may_be_short`, it replies with what is ready.
  void start(fuse_req_t request, ContentPtr content, uint64_t offset, size_t length,
             bool may_be_short);

  // Stops all work, and returns when every request has had its reply.
  void stop();

 private:
  std::stop_source closing_;
  // No limit: a read in a queue could not be interrupted, and would wait for strangers' work.
  std::optional<ThreadPool> threads_{std::in_place, SIZE_MAX};
};

}  // namespace stfs
