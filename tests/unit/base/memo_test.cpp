#include "base/memo.h"

#include <latch>
#include <thread>

#include "support/failure.h"

namespace stfs {
namespace {

TEST(Memo, ComputesOnceAndDropsTheLeastRecentlyUsed) {
  Memo<std::string> memo(25'000);
  std::string computed;
  for (const char key : std::string_view("abaacab")) {
    memo.get({key}, {}, [&] {
      computed += key;
      return std::string(10'000, key);
    });
  }
  EXPECT_EQ(computed, "abcb");
}

TEST(Memo, AWaiterCanStopOrTakeOver) {
  Memo<int> memo(1000);
  std::latch started(1), may_fail(1);
  const std::jthread first([&] {
    const auto fail_later = [&]() -> int {
      started.count_down();
      may_fail.wait();
      fail(EIO, "gone");
    };
    EXPECT_TRUE(test::fails_with(EIO, {}, [&] { memo.get("key", {}, fail_later); }));
  });
  started.wait();
  std::stop_source stop;
  stop.request_stop();
  const auto two = [] { return 2; };
  EXPECT_TRUE(test::fails_with(EINTR, {}, [&] { memo.get("key", stop.get_token(), two); }));
  may_fail.count_down();
  EXPECT_EQ(*memo.get("key", {}, two), 2);
}

}  // namespace
}  // namespace stfs
