#include "base/parallel.h"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <mutex>
#include <thread>
#include <vector>

#include "base/cancellation.h"
#include "base/cpu_quota.h"
#include "base/error.h"

namespace stfs {

size_t useful_cores() {
  static const size_t cores = [] {
    cpu_set_t allowed;
    const size_t count = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                             ? CPU_COUNT(&allowed)
                             : std::thread::hardware_concurrency();
    return std::clamp<size_t>(std::min(count, cpu_quota().value_or(count)), 1, 8);
  }();
  return cores;
}

void parallel_for(size_t count, size_t threads, const std::function<void(size_t)>& work) {
  std::atomic<size_t> next = 0;
  std::mutex mutex;
  size_t failed_index = count;
  std::exception_ptr failure;

  const auto take_work = [&, is_cancelled = Cancellation::current()] {
    const Cancellation inherited(is_cancelled);
    for (size_t index = next++; index < count; index = next++) {
      try {
        work(index);
      } catch (...) {
        next = count;
        const std::lock_guard lock(mutex);
        if (index < failed_index) {
          failed_index = index;
          failure = std::current_exception();
        }
      }
    }
  };

  std::vector<std::jthread> helpers;
  try {
    while (helpers.size() + 1 < std::min(threads, count)) helpers.emplace_back(take_work);
  } catch (const std::exception&) {
    // Fewer threads only make it slower.
  }
  take_work();
  helpers.clear();
  if (failure) std::rethrow_exception(failure);
}

bool sleep_unless_stopped(std::chrono::milliseconds time, const std::stop_token& stop) {
  std::mutex mutex;
  std::condition_variable woken;
  const std::stop_callback on_stop(stop, [&] {
    const std::lock_guard lock(mutex);
    woken.notify_one();
  });
  std::unique_lock lock(mutex);
  return !woken.wait_for(lock, time, [&] { return stop.stop_requested(); });
}

void check_stop(const std::stop_token& stop) {
  if (stop.stop_requested()) fail(EINTR, "interrupted");
}

}  // namespace stfs
