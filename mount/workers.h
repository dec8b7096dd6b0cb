// The threads that take requests from the kernel. There is one for each useful core; while all of
// them are stuck, on a stalled source for instance, a watchdog adds more. libfuse's own loop would
// start a thread, with its buffers, for every request that is merely queued.
#pragma once

#include <fuse_lowlevel.h>

#include <atomic>
#include <condition_variable>
#include <list>
#include <mutex>
#include <thread>

namespace stfs {

class Workers {
 public:
  // When the kernel ends the session, the process is sent SIGTERM.
  explicit Workers(fuse_session* session);
  ~Workers() { stop(); }

  // Returns when every thread has finished its request.
  void stop();

 private:
  struct Worker {
    std::thread thread;
    std::atomic<bool> has_ended = false;
  };

  void add_worker();
  void join_ended();
  void work(Worker& self);
  void watch();

  fuse_session* const session_;
  const size_t usual_count_;
  std::list<Worker> workers_;  // The watchdog's, while it runs.
  std::thread watchdog_;
  std::atomic<size_t> waiting_ = 0;  // Workers without a request.
  std::atomic<uint64_t> served_ = 0;
  std::atomic<bool> is_watching_ = false;
  std::atomic<bool> is_stopping_ = false;
  std::mutex mutex_;
  std::condition_variable wake_watchdog_;
};

}  // namespace stfs
