#include "base/parallel.h"

#include <atomic>
#include <latch>

#include "base/thread_pool.h"
#include "support/failure.h"

namespace stfs {
namespace {

TEST(ParallelFor, CallsEachIndexOnce) {
  std::vector<int> calls(1000);
  parallel_for(calls.size(), 4, [&](size_t i) { ++calls[i]; });
  EXPECT_EQ(calls, std::vector(1000, 1));
}

TEST(ParallelFor, ReportsTheEarliestFailure) {
  const auto fail_from_seven = [](size_t i) {
    if (i >= 7) fail(EIO, "item {}.", i);
  };
  EXPECT_TRUE(test::fails_with(EIO, {"item 7."}, [&] { parallel_for(100, 4, fail_from_seven); }));
}

TEST(ThreadPool, RunsJobsSideBySideAndFinishesThemAll) {
  std::latch all_running(3);
  std::atomic<int> finished = 0;
  {
    ThreadPool pool(3);
    for (int i = 0; i < 3; ++i) pool.submit([&] { all_running.arrive_and_wait(); });
    for (int i = 0; i < 50; ++i) pool.submit([&] { ++finished; });
  }
  EXPECT_EQ(finished, 50);
}

}  // namespace
}  // namespace stfs
