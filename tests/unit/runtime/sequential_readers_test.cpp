#include "runtime/sequential_readers.h"

#include <gtest/gtest.h>

namespace stfs {
namespace {

TEST(SequentialReaders, TellInterleavedReadersApart) {
  SequentialReaders readers(0, 0);
  for (uint64_t i = 0; i < 5; ++i) {
    EXPECT_EQ(readers.follow(10 * i, 10).before, 10 * i);
    EXPECT_EQ(readers.follow(1000 + 3 * i, 3).before, 3 * i);
  }
  EXPECT_EQ(readers.follow(51, 10).before, 0);
}

TEST(SequentialReaders, ASmallGapAndALateReadContinueAReader) {
  SequentialReaders readers(4, 100);
  readers.follow(1000, 50);
  EXPECT_EQ(readers.follow(1054, 10).before, 50);
  const SequentialReaders::Reader late = readers.follow(1050, 4);
  EXPECT_EQ(std::tuple(late.before, late.length, late.end), std::tuple(50, 64, 1064));
  EXPECT_EQ(readers.follow(5000, 10).before, 0);
}

TEST(SequentialReaders, ScatteredReadsDisplaceOnlyAnIdleReader) {
  SequentialReaders readers(0, 0);
  readers.follow(500, 1);
  for (uint64_t i = 0; i < 40; ++i) {
    readers.follow(1000 + 10 * i, 1);
    EXPECT_EQ(readers.follow(i, 1).before, i);
  }
  EXPECT_EQ(readers.follow(501, 1).before, 0);
}

}  // namespace
}  // namespace stfs
