// Work that is due later. One thread keeps the time for all timers, and only while one is armed, so
// an idle process never wakes.
#pragma once

#include <chrono>

#include "runtime/thread_pool.h"

namespace stfs {

class Timer {
 public:
  // `action` runs in the blocking pool, and must not throw. It may arm the timer again.
  explicit Timer(std::function<void()> action) : action_(std::move(action)) {}
  ~Timer() { stop(); }

  // Runs the action once, after `delay`. If the timer is armed already, that time stands.
  void arm(std::chrono::steady_clock::duration delay);

  // For callers that can do without: false if memory or threads are short.
  bool try_to_arm(std::chrono::steady_clock::duration delay) noexcept;

  // Returns when the action is not running, and never will again.
  void stop();

 private:
  class Schedule;

  const std::function<void()> action_;
  bool is_stopped_ = false;  // The schedule's mutex guards it.
  Jobs running_{ThreadPool::blocking, 1};
};

}  // namespace stfs
