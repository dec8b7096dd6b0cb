#include "runtime/timer.h"

#include <algorithm>
#include <map>

#include "runtime/process_wide.h"

namespace stfs {

class Timer::Schedule {
 public:
  using Clock = std::chrono::steady_clock;

  void add(Timer& timer, Clock::duration delay) {
    const std::lock_guard lock(mutex_);
    if (timer.is_stopped_ || due_.contains(&timer)) return;
    if (!is_keeping_time_) keeper_.submit([this] { keep_time(); });
    is_keeping_time_ = true;
    due_.emplace(&timer, Clock::now() + delay);
    changed_.notify_one();
  }

  void remove(Timer& timer) {
    const std::lock_guard lock(mutex_);
    timer.is_stopped_ = true;
    if (due_.erase(&timer) > 0) changed_.notify_one();
  }

 private:
  // A process has a handful of timers, so the next is found by looking at each.
  void keep_time() {
    std::unique_lock lock(mutex_);
    while (!due_.empty()) {
      const auto next = std::ranges::min_element(due_, {}, [](auto& each) { return each.second; });
      if (const Clock::time_point time = next->second; time > Clock::now()) {
        changed_.wait_until(lock, time);
        continue;
      }
      try {
        next->first->running_.submit(std::cref(next->first->action_));
        due_.erase(next);
      } catch (const std::exception&) {
        next->second = Clock::now() + std::chrono::milliseconds(20);  // Memory may come back.
      }
    }
    is_keeping_time_ = false;
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  std::map<Timer*, Clock::time_point> due_;
  bool is_keeping_time_ = false;
  Jobs keeper_{ThreadPool::blocking, 1};
};

void Timer::arm(std::chrono::steady_clock::duration delay) {
  process_wide<Schedule>().add(*this, delay);
}

bool Timer::try_to_arm(std::chrono::steady_clock::duration delay) noexcept try {
  arm(delay);
  return true;
} catch (const std::exception&) {
  return false;
}

void Timer::stop() {
  process_wide<Schedule>().remove(*this);
  running_.cancel();
}

}  // namespace stfs
