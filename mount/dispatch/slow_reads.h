// Reads of hashes, statistics, reductions, pictures and reports. They run in the background pool,
// so that they hold no FUSE worker.
//
// A disk's reads never fail with EINTR, and programs such as awk and sort do not expect it. So only
// a signal that asks the reader to end stops a read. Any other, such as a timer's or Ctrl-Z, waits.
#pragma once

#include <fuse_lowlevel.h>

#include <list>
#include <mutex>

#include "content/content.h"
#include "runtime/timer.h"

namespace stfs {

class SlowReads {
 public:
  ~SlowReads() { stop(); }

  // Replies later, unless this throws.
  void start(fuse_req_t request, ContentPtr content, uint64_t offset, size_t length);

  // Stops all work, and returns when every request has had its reply.
  void stop();

 private:
  // A request is null once it has been answered while it waited.
  using Waiting = std::list<fuse_req_t>;

  void serve(Waiting::iterator place, const Content& content, uint64_t offset, size_t length);
  void answer_readers_who_left() noexcept;

  // Far more than there are cores, so that a short read seldom waits for strangers' long ones.
  static constexpr size_t most_at_once = 128;

  std::mutex mutex_;
  Waiting waiting_;
  std::atomic<size_t> unanswered_ = 0;
  std::atomic<bool> is_stopping_ = false;
  Jobs running_{ThreadPool::background, most_at_once};
  Timer watcher_{[this] { answer_readers_who_left(); }};
};

}  // namespace stfs
