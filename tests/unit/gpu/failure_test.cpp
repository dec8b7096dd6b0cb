#include "gpu/failure.h"

#include <gtest/gtest.h>

namespace stfs::gpu {
namespace {

TEST(GpuFailure, SurvivesAHead) {
  const Failure back(failure_head(Failure(Failure(ENOSPC, "full", 2), 7)));
  EXPECT_EQ(back.code(), ENOSPC);
  EXPECT_EQ(back.cuda_error(), 2);
  EXPECT_EQ(back.item(), 7);
  EXPECT_STREQ(back.what(), "full");
  EXPECT_EQ(failure_head(std::bad_alloc()).error, ENOMEM);
}

TEST(GpuFailure, AMessageIsOneLineThatEndsInsideItsField) {
  const stfs_head head = failure_head(Error(EIO, "a\nb" + std::string(1000, 'c')));
  EXPECT_TRUE(field_text(head.message).starts_with("a\\x0"));
  EXPECT_EQ(field_text(head.message).size(), STFS_MESSAGE_SIZE - 1);
  EXPECT_EQ(head.item, no_item);
}

}  // namespace
}  // namespace stfs::gpu
