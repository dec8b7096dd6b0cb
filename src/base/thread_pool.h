// Threads for jobs that may take long. A job waits only when `limit` others are running; threads
// start on demand and leave when idle, taking their buffers with them.
#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <list>
#include <mutex>
#include <thread>

namespace stfs {

class ThreadPool {
 public:
  explicit ThreadPool(size_t limit) : limit_(limit) {}
  ~ThreadPool();  // Finishes every job first.

  // If this throws, the job will never run. The job itself must not throw.
  void submit(std::function<void()> job);

 private:
  using Threads = std::list<std::thread>;
  void work(Threads::iterator self);

  const size_t limit_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::function<void()>> jobs_;
  Threads threads_;
  std::thread last_to_leave_;  // Joined by the next to leave, or by the destructor.
  size_t idle_ = 0;
  bool closing_ = false;
};

}  // namespace stfs
