#include "content/read_ahead.h"

#include <gtest/gtest.h>

#include "base/error.h"
#include "content/joined.h"
#include "runtime/parallel.h"
#include "support/random.h"

namespace stfs {
namespace {

class WithBadSpot final : public Content {
 public:
  uint64_t size() const override { return text.size(); }
  Cost cost() const override { return Cost::computed; }
  void read(uint64_t offset, MutableBytes out) const override {
    if (bad_spot - offset < out.size()) fail(EIO, "a bad sector");
    copy_piece(text, offset, out);
  }

  const std::string text = test::Random(1).bytes(8 * MiB + 5);
  const uint64_t bad_spot = 5 * MiB;
};

TEST(ReadAhead, LendsTheRightBytesWhereverTheReaderJumps) {
  if (useful_cores() == 1) GTEST_SKIP() << "it needs two cores";
  const auto inner = std::make_shared<WithBadSpot>();
  const ContentPtr content = with_read_ahead(inner);
  test::Random random(2);
  size_t lent = 0;
  for (int round = 0; round < 60; ++round) {
    const size_t step = random.one_of({64 * KiB, 128 * KiB + 1});
    uint64_t offset = random.below(content->size());
    for (uint64_t i = random.below(30); i > 0 && offset < content->size(); --i, offset += step) {
      const size_t length = std::min<uint64_t>(step, content->size() - offset);
      content->lend(offset, length, [&](Bytes bytes) {
        ++lent;
        EXPECT_GE(inner->bad_spot - offset, length);
        EXPECT_TRUE(text_of(bytes) == std::string_view(inner->text).substr(offset, length));
      });
    }
  }
  EXPECT_GT(lent, 400);
}

class Endless final : public Content {
 public:
  uint64_t size() const override { return GiB; }
  Cost cost() const override { return Cost::computed; }
  void read(uint64_t offset, MutableBytes /*out*/) const override {
    if (offset < 4 * MiB || Cancellation::current() == nullptr) return;
    is_stuck = true;
    is_stuck.notify_all();
    Cancellation::sleep(std::chrono::hours(1));
  }

  mutable std::atomic<bool> is_stuck = false;
};

TEST(ReadAhead, ClosingCancelsTheHelpers) {
  if (useful_cores() == 1) GTEST_SKIP() << "it needs two cores";
  const auto inner = std::make_shared<Endless>();
  ContentPtr content = with_read_ahead(inner);
  for (uint64_t offset = 0; offset < 3 * MiB; offset += MiB)
    content->lend(offset, MiB, [](Bytes) {});
  inner->is_stuck.wait(false);
  content.reset();
  EXPECT_EQ(inner.use_count(), 1);
}

}  // namespace
}  // namespace stfs
