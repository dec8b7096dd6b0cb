#include "runtime/parallel.h"

#include <algorithm>

namespace stfs {
namespace {

void share_out(size_t count, ThreadPool pool, size_t threads, FunctionRef<void(size_t)> work) {
  std::atomic<size_t> next = 0;
  std::mutex mutex;
  size_t failed_index = count;
  std::exception_ptr failure;

  const auto take_work = [&, callers = Cancellation::current()] {
    const Cancellation inherited(callers);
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

  {
    // Destroying `helpers` drops those that have not started. Running helpers inherit only the
    // caller's cancellation tests.
    Jobs helpers(pool, threads);
    try {
      for (size_t i = 1; i < std::min(threads, count); ++i) helpers.submit(std::cref(take_work));
    } catch (const std::exception&) {
      // Fewer threads only make the work slower.
    }
    take_work();
  }
  if (failure) std::rethrow_exception(failure);
}

}  // namespace

void parallel_for(size_t count, FunctionRef<void(size_t)> work) {
  if (count == 1) return work(0);
  share_out(count, ThreadPool::compute, useful_cores(), work);
}

void parallel_for_blocking(size_t count, size_t threads, FunctionRef<void(size_t)> work) {
  share_out(count, ThreadPool::blocking, threads, work);
}

}  // namespace stfs
