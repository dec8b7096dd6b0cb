#include "base/checked.h"

#include <gtest/gtest.h>

namespace stfs {
namespace {

TEST(Checked, StopsAtTheLargestOffset) {
  EXPECT_EQ(checked_add(max_size - 1, 1), max_size);
  EXPECT_EQ(checked_add(max_size, 1), std::nullopt);
  EXPECT_EQ(checked_add(UINT64_MAX, 2), std::nullopt);
  EXPECT_EQ(checked_multiply(1ULL << 31, 1ULL << 31), 1ULL << 62);
  EXPECT_EQ(checked_multiply(1ULL << 31, 1ULL << 32), std::nullopt);
  EXPECT_EQ(checked_multiply(1ULL << 32, 1ULL << 32), std::nullopt);
}

TEST(Checked, RangesDoNotWrapAround) {
  EXPECT_TRUE(fits_inside(10, 0, 10));
  EXPECT_FALSE(fits_inside(11, 0, 10));
  EXPECT_FALSE(fits_inside(2, UINT64_MAX, 10));
  EXPECT_EQ(divide_up(UINT64_MAX, 2), 1ULL << 63);
}

}  // namespace
}  // namespace stfs
