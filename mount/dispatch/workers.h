// The threads that take requests from the kernel and answer them.
//
// Waking a thread costs more than most requests do, so as few workers as possible are awake. Yet a
// request can block for ever on a stalled disk, and must not hold up the others. libfuse's own loop
// would start a thread, with its buffers, for every request that is queued.
//
//                 queue is empty                  another worker listens
//     serving  -------------------->  listening  ------------------------>  resting
//        ^  ^       a request arrives     |                                    |
//        |  +-----------------------------+                                    |
//        +-------------------------- recruited --------------------------------+
//
// One worker at a time listens (listener.h). The pool usually has a worker for each core, and one
// that would rest beyond that count ends instead. Help comes in three ways:
//
//   - A worker whose last request took over 100 us recruits a resting one before it starts the
//   next.
//   - If its last request slept, as on a network source, and nobody rests, it adds a worker, up
//   to 32.
//   - A watchdog looks every 2 ms while requests arrive. If none was finished and nobody listens,
//     it recruits a worker. If none rests, it doubles the pool every 20 ms, up to 1,024.
#pragma once

#include <atomic>
#include <condition_variable>
#include <functional>
#include <list>
#include <mutex>
#include <thread>

#include "mount/dispatch/listener.h"
#include "mount/dispatch/request_queue.h"

namespace stfs {

class Workers {
 public:
  // `on_end` is called from a worker when no more requests can come: with 0 after an unmount, and
  // otherwise with the errno of reading the queue. It may be called more than once.
  Workers(RequestQueue& queue, std::function<void(int)> on_end);
  ~Workers() { stop(); }

  // Returns when every thread has finished its request.
  void stop();

 private:
  struct Worker {
    std::unique_ptr<RequestQueue::Receiver> receiver;
    std::thread thread;
    std::atomic<bool> has_ended = false;
  };

  // How a worker's last request held up those behind it: hardly, by computing, or by sleeping.
  enum class Delay { none, working, waiting };

  void work(Worker& self);
  Delay serve(RequestQueue::Receiver& request, Delay last);
  void get_help(Delay delay);
  bool rest();
  void watch();
  // These need the lock.
  bool recruit();
  void add_worker();
  void grow_to(size_t count) noexcept;

  RequestQueue& queue_;
  const std::function<void(int)> on_end_;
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
