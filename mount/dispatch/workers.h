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
// One worker at a time listens. The device is made non-blocking, so that no other thread ever
// sleeps there, where each request would wake that thread for nothing. The pool usually has a
// worker for each core, and one that would rest beyond that count ends instead. Help comes in three
// ways:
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
#include <memory>
#include <mutex>
#include <thread>

#include "base/descriptor.h"

namespace stfs {

// The kernel's queue of requests, as the workers see it. Unit tests put their own in its place.
class RequestQueue {
 public:
  // One thread's buffer for the request that it is serving.
  class Receiver {
   public:
    virtual ~Receiver() = default;

    // Takes a request without waiting. Returns its size, 0 once unmounted, or minus an errno:
    // -EAGAIN if none is queued.
    virtual int receive() noexcept = 0;

    // Answers the request that was received.
    virtual void process() noexcept = 0;
  };

  virtual ~RequestQueue() = default;

  // It is readable while `receive` has something to return.
  virtual int descriptor() const = 0;
  virtual std::unique_ptr<Receiver> make_receiver() = 0;
};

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
  bool try_to_listen();
  bool rest();
  void watch();
  // These need the lock.
  bool recruit();
  void add_worker();
  void grow_to(size_t count) noexcept;

  RequestQueue& queue_;
  const std::function<void(int)> on_end_;
  const size_t usual_count_;
  Descriptor stopped_;  // Ends the listener's wait, and makes later ones return at once.
  std::atomic<bool> is_listening_ = false;
  bool is_busy_ = false;  // The last wait was short. Only the listener uses this.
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
