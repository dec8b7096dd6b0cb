#include "runtime/cancellation.h"

#include <latch>
#include <thread>

#include "runtime/lazy.h"
#include "support/failure.h"

namespace stfs {
namespace {

TEST(Cancellation, AnOuterTestCountsUnlessItIsReplaced) {
  EXPECT_FALSE(Cancellation::is_requested());
  const Cancellation outer([] { return true; });
  const Cancellation inner([] { return false; });
  {
    const Cancellation shield(static_cast<const Cancellation*>(nullptr));
    EXPECT_FALSE(Cancellation::is_requested());
  }
  EXPECT_TRUE(test::fails_with(EINTR, {}, [] { Cancellation::sleep(std::chrono::hours(1)); }));
}

TEST(Lazy, AWaiterCanBeCancelledOrTakeOver) {
  std::latch started(1), may_fail(1);
  std::atomic<int> tries = 0;
  const Lazy<int> lazy([&] {
    if (++tries > 1) return tries.load();
    started.count_down();
    may_fail.wait();
    fail(EIO, "gone");
  });
  const std::jthread first([&] { EXPECT_TRUE(test::fails_with(EIO, {}, [&] { lazy.get(); })); });
  started.wait();
  {
    const Cancellation cancelled([] { return true; });
    EXPECT_TRUE(test::fails_with(EINTR, {}, [&] { lazy.get(); }));
  }
  may_fail.count_down();
  EXPECT_EQ(lazy.get(), 2);
  EXPECT_EQ(lazy.get(), 2);
}

}  // namespace
}  // namespace stfs
