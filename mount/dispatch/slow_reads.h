// Reads of hashes, statistics, pictures and reports. They run on threads of their own, at a low
// priority, so that they hold no FUSE worker.
//
// A disk's reads never fail with EINTR, and programs such as awk and sort do not expect it. So only
// a signal that asks the reader to end stops a read. Any other, such as a timer's or Ctrl-Z, waits.
#pragma once

#include <fuse_lowlevel.h>

#include <list>
#include <mutex>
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
  struct Read {
    fuse_req_t request;  // Null once a read that was still queued has been answered.
    bool has_started = false;
    std::stop_source end;
  };
  using Reads = std::list<Read>;

  void serve(Reads::iterator read, const Content& content, uint64_t offset, size_t length);
  void watch();

  // Far more than there are cores, so that a short read seldom waits for strangers' long ones.
  static constexpr size_t most_threads = 128;

  std::mutex mutex_;
  Reads reads_;  // A read leaves before its reply, which frees the request.
  bool is_watching_ = false;
  std::stop_source closing_;
  std::optional<ThreadPool> watcher_{std::in_place, 1};
  std::optional<ThreadPool> threads_{std::in_place, most_threads};
};

}  // namespace stfs
