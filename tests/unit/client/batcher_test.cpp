#include "client/model_access.h"

#include <algorithm>
#include <deque>

#include "gpu/failure.h"
#include "support/failure.h"

namespace stfs::client {
namespace {

class RecordingFolder final : public ModelAccess {
 public:
  ContentPtr open(const std::string& /*path*/, std::optional<uint64_t> /*size*/) const override {
    return nullptr;
  }

  std::vector<uint32_t> item_counts() const {
    std::vector<uint32_t> counts(batches.size());
    std::ranges::transform(batches, counts.begin(), &stfs_gpu_batch::item_count);
    return counts;
  }

  mutable std::vector<stfs_gpu_batch> batches;
  mutable std::deque<stfs_head> replies;  // After these, all succeed.

 private:
  void ioctl(const std::string& /*path*/, unsigned /*command*/, stfs_head& head) const override {
    batches.push_back(load<stfs_gpu_batch>(&head));
    head = replies.empty() ? gpu::success_head() : replies.front();
    if (!replies.empty()) replies.pop_front();
  }
};

// `count` items, of which `sharing` in a row have the same handle.
void send(const ModelAccess& folder, size_t count, std::string_view path, uint64_t length,
          size_t sharing) {
  Batcher batcher(folder, {});
  for (size_t i = 0; i < count; ++i) {
    const stfs_gpu_handle handle{{static_cast<uint8_t>(i / sharing)}};
    batcher.add({.target = 1000 + i, .path = path, .length = length, .handle = &handle});
  }
  batcher.flush();
}

using Counts = std::vector<uint32_t>;

Counts counts_of(size_t count, std::string_view path, uint64_t length, size_t sharing) {
  const RecordingFolder folder;
  send(folder, count, path, length, sharing);
  return folder.item_counts();
}

TEST(Batcher, EachLimitEndsABatch) {
  EXPECT_EQ(counts_of(0, "w", 1, 1), Counts{});
  EXPECT_EQ(counts_of(257, "w", 1, 1000), (Counts{128, 128, 1}));
  EXPECT_EQ(counts_of(100, "w", 1, 2), (Counts{64, 36}));
  EXPECT_EQ(counts_of(100, "w", 0, 2), Counts{100});
  EXPECT_EQ(counts_of(3, std::string(4095, 'w'), 1, 1), (Counts{2, 1}));
  EXPECT_EQ(counts_of(2, std::string(4096, 'w'), 1, 1), (Counts{1, 1}));
  EXPECT_EQ(counts_of(3, "w", GiB / 2, 1), (Counts{2, 1}));
  EXPECT_TRUE(test::fails_with(ENAMETOOLONG, {"too long"},
                               [] { counts_of(1, std::string(8192, 'w'), 1, 1); }));
}

TEST(Batcher, AnInterruptedBatchIsSentAgainAsItCameBack) {
  const RecordingFolder folder;
  folder.replies = {{STFS_IOCTL_VERSION, EINTR, 0, -1, 7}, {STFS_IOCTL_VERSION, EAGAIN}};
  send(folder, 2, "w", 5, 1);
  ASSERT_EQ(folder.item_counts(), (Counts{2, 2, 2}));
  EXPECT_EQ(folder.batches[1].head.error, EINTR);
  EXPECT_EQ(folder.batches[1].head.done, 7);
}

TEST(Batcher, AFailureIsSaidOfItsTarget) {
  const RecordingFolder folder;
  folder.replies = {gpu::success_head(), {STFS_IOCTL_VERSION, ENOENT, 0, 3}};
  try {
    send(folder, 200, "w", 1, 1000);
    FAIL();
  } catch (const gpu::Failure& failure) {
    EXPECT_EQ(failure.item(), 1000 + 128 + 3);
  }
}

}  // namespace
}  // namespace stfs::client
