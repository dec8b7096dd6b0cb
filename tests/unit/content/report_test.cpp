#include "content/joined.h"

#include <atomic>
#include <thread>

#include "runtime/parallel.h"
#include "support/failure.h"
#include "support/stored_array.h"

namespace stfs {
namespace {

std::string numbered(size_t line) {
  return fmt::format("{:04}\n", line);
}

Offsets five_bytes_each(size_t lines) {
  return {lines, [](size_t) { return 5; }};
}

TEST(Report, ReadsAtAnyOffset) {
  const Offsets offsets = five_bytes_each(5000);
  const ContentPtr report = make_report(offsets, [](size_t i) { return numbered(i); });
  EXPECT_EQ(test::read_range(*report, 4998 * 5 + 2, 8), "98\n4999\n");
  std::string expected;
  for (size_t i = 0; i < 5000; ++i) expected += numbered(i);
  EXPECT_EQ(test::read_whole(*report), expected);
}

TEST(Report, GivesItsFirstLinesWithoutTheLast) {
  const Offsets offsets = five_bytes_each(2);
  const ContentPtr report = make_report(offsets, [](size_t i) {
    if (i == 1) {
      for (;; std::this_thread::yield()) Cancellation::check();
    }
    return numbered(i);
  });
  EXPECT_EQ(test::read_range(*report, 0, report->first_part(0, 10)), "0000\n");
}

TEST(Report, AFailedLineStopsTheOthers) {
  const Offsets offsets = five_bytes_each(2);
  const ContentPtr report = make_report(offsets, [](size_t i) -> std::string {
    if (i == 0) fail(EIO, "down");
    for (;; std::this_thread::yield()) Cancellation::check();
  });
  EXPECT_TRUE(test::fails_with(EIO, {"down"}, [&] { test::read_whole(*report); }));
}

TEST(Report, AFailedLineIsTriedAgain) {
  const Offsets offsets = five_bytes_each(1);
  std::atomic<bool> is_down = true;
  const ContentPtr report = make_report(offsets, [&](size_t i) {
    if (is_down) fail(EIO, "down");
    return numbered(i);
  });
  EXPECT_TRUE(test::fails_with(EIO, {"down"}, [&] { test::read_whole(*report); }));
  is_down = false;
  EXPECT_EQ(test::read_whole(*report), "0000\n");
}

}  // namespace
}  // namespace stfs
