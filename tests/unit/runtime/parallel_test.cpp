#include "runtime/parallel.h"

#include <latch>
#include <set>
#include <thread>

#include "support/failure.h"

namespace stfs {
namespace {

TEST(ParallelFor, CallsEachIndexOnce) {
  std::vector<int> calls(1000);
  parallel_for(calls.size(), [&](size_t i) { ++calls[i]; });
  EXPECT_EQ(calls, std::vector(1000, 1));
}

TEST(ParallelFor, ReportsTheEarliestFailure) {
  const auto fail_from_seven = [](size_t i) {
    if (i >= 7) fail(EIO, "item {}.", i);
  };
  EXPECT_TRUE(
      test::fails_with(EIO, {"item 7."}, [&] { parallel_for_blocking(100, 4, fail_from_seven); }));
}

TEST(ParallelFor, NestingAddsNoThreads) {
  std::mutex mutex;
  std::set<std::thread::id> threads;
  parallel_for(20, [&](size_t) {
    parallel_for(20, [&](size_t) {
      const std::lock_guard lock(mutex);
      threads.insert(std::this_thread::get_id());
    });
  });
  EXPECT_LE(threads.size(), useful_cores());
}

TEST(ParallelFor, GoesOnWhileTheWholePoolIsStuck) {
  Jobs stuck(ThreadPool::compute, 100);
  for (int i = 0; i < 100; ++i) {
    stuck.submit([] {
      while (!Cancellation::is_requested())
        std::this_thread::sleep_for(std::chrono::milliseconds(1));
    });
  }
  std::atomic<int> calls = 0;
  parallel_for(10, [&](size_t) { ++calls; });
  EXPECT_EQ(calls, 10);
}

TEST(ParallelFor, HelpersInheritTheCallersCancellation) {
  std::latch all_running(3);
  std::atomic<int> cancelled = 0;
  const Cancellation cancellation([] { return true; });
  parallel_for_blocking(3, 3, [&](size_t) {
    all_running.arrive_and_wait();
    cancelled += Cancellation::is_requested() ? 1 : 0;
  });
  EXPECT_EQ(cancelled, 3);
}

}  // namespace
}  // namespace stfs
