#include "base/thread_pool.h"

#include <chrono>
#include <utility>

namespace stfs {

ThreadPool::~ThreadPool() {
  std::unique_lock lock(mutex_);
  closing_ = true;
  changed_.notify_all();
  changed_.wait(lock, [&] { return threads_.empty(); });
  lock.unlock();
  if (last_to_leave_.joinable()) last_to_leave_.join();
}

void ThreadPool::submit(std::function<void()> job) {
  const std::lock_guard lock(mutex_);
  if (jobs_.size() >= idle_ && threads_.size() < limit_) {
    Threads fresh(1);
    fresh.front() = std::thread(&ThreadPool::work, this, fresh.begin());
    threads_.splice(threads_.end(), fresh);
    ++idle_;
  }
  jobs_.push_back(std::move(job));
  changed_.notify_one();
}

void ThreadPool::work(Threads::iterator self) {
  constexpr std::chrono::seconds idle_timeout(1);
  std::unique_lock lock(mutex_);
  while (true) {
    changed_.wait_for(lock, idle_timeout, [&] { return closing_ || !jobs_.empty(); });
    --idle_;
    if (jobs_.empty()) break;
    std::function<void()> job = std::move(jobs_.front());
    jobs_.pop_front();
    lock.unlock();
    job();
    job = nullptr;
    lock.lock();
    ++idle_;
  }
  std::thread previous = std::exchange(last_to_leave_, std::move(*self));
  threads_.erase(self);
  changed_.notify_all();
  lock.unlock();
  if (previous.joinable()) previous.join();
}

}  // namespace stfs
