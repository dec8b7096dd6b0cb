#include "cli/terminal/progress_bar.h"

#include <gtest/gtest.h>

#include "base/bytes.h"

namespace stfs {
namespace {

TEST(ProgressLine, GivesTheRateAndTheTimeLeft) {
  EXPECT_EQ(progress_line(1 * GiB, 4 * GiB, 32, 79),
            "[=====               ]  25%  1.0 GiB of 4.0 GiB  32.0 MiB/s  1:36 left");
}

TEST(ProgressLine, DropsTheBarWhereItDoesNotFit) {
  EXPECT_EQ(progress_line(1 * GiB, 2 * GiB, 4096, 40), " 50%  256.0 KiB/s  1:08:16 left");
  EXPECT_EQ(progress_line(1 * GiB, 2 * GiB, 4096, 4), " 50%");
}

TEST(ProgressLine, GuessesNoTimeBeforeTheFirstByte) {
  EXPECT_EQ(progress_line(0, 1 * GiB, 1, 30), "  0%  0 B/s  -:-- left");
}

}  // namespace
}  // namespace stfs
