// The threads that take requests from the kernel. Waking a thread costs more than most requests
// do, so as few as possible are awake: one listens, and the others rest until requests queue up
// behind lengthy ones. More are added while they wait for a slow source, or are all stuck.
// libfuse's own loop would start a thread, with its buffers, for every request that is queued.
#pragma once

#include <fuse_lowlevel.h>

#include <atomic>
#include <condition_variable>
#include <list>
#include <mutex>
#include <thread>

#include "mount/dispatch/band_reads.h"
#include "mount/dispatch/listener.h"

namespace stfs {

class Workers {
 public:
  // When the kernel ends the session, the process is sent SIGTERM.
  Workers(fuse_session* session, BandReads& band_reads);
  ~Workers() { stop(); }

  // Returns when every thread has finished its request.
  void stop();

 private:
  struct Worker {
    std::thread thread;
    std::atomic<bool> has_ended = false;
  };

  // What a worker's last request cost those queued behind it.
  enum class Delay { none, working, waiting };

  void work(Worker& self);
  Delay serve(const fuse_buf* request, Delay last);
  void get_help(Delay delay);
  bool rest();
  void watch();
  // These need the lock.
  bool recruit();
  void add_worker();
  void grow_to(size_t count) noexcept;

  fuse_session* const session_;
  BandReads& band_reads_;
  const size_t usual_count_;
  Listener listener_;
  std::atomic<uint64_t> served_ = 0;
  std::atomic<bool> is_watching_ = false;
  std::atomic<bool> is_stopping_ = false;

  std::mutex mutex_;
  std::list<Worker> workers_;
  size_t resting_ = 0;
  size_t recruited_ = 0;  // Told to stop resting, and not yet awake.
  std::condition_variable wake_worker_;
  std::condition_variable wake_watchdog_;
  std::thread watchdog_;
};

}  // namespace stfs
