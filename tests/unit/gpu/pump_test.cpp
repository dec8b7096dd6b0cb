#include "gpu/pump.h"

#include <deque>
#include <mutex>

#include "content/joined.h"
#include "gpu/failure.h"
#include "runtime/cancellation.h"
#include "support/failure.h"
#include "support/random.h"

namespace stfs::gpu {
namespace {

constexpr uint64_t slot = Ring::slot_size;

// Like the stand-in driver, it reads a slot only when that is taken back.
class LateDrain final : public Drain {
 public:
  LateDrain(const Ring& ring, size_t size) : ring_(ring), device_(size, '?') {}

  void send(size_t index, std::span<const Piece> pieces) override {
    const std::lock_guard lock(mutex_);
    sent_.push_back({index, {pieces.begin(), pieces.end()}});
    piece_count += pieces.size();
  }

  size_t take_back() override {
    const std::lock_guard lock(mutex_);
    const auto [index, pieces] = sent_.at(0);
    sent_.pop_front();
    for (const Piece& piece : pieces) {
      const Bytes bytes = ring_.slot(index).subspan(piece.slot_offset, piece.length);
      device_.replace(piece.address, piece.length, text_of(bytes));
    }
    return index;
  }

  const std::string& finish() {
    while (!sent_.empty()) take_back();
    return device_;
  }

  size_t piece_count = 0;

 private:
  const Ring& ring_;
  std::string device_;
  std::mutex mutex_;
  std::deque<std::pair<size_t, std::vector<Piece>>> sent_;
};

class Unreadable final : public Content {
 public:
  uint64_t size() const override { return 10; }
  void read(uint64_t /*offset*/, MutableBytes /*out*/) const override { fail(ENODEV, "no disk"); }
};

const std::string& noise() {
  static const std::string bytes = test::Random(1).bytes(2 * slot + 1000);
  return bytes;
}

TEST(Pump, AnyTransfersArriveThroughAnyRing) {
  const ContentPtr content = make_literal(noise());
  test::Random random(2);
  for (size_t round = 0; round < 12; ++round) {
    std::vector<Transfer> transfers;
    std::string expected;
    uint64_t total = 0;
    for (size_t count = round; count > 0; --count) {
      const auto length = random.one_of<uint64_t>({0, 1, 255, 256, slot - 256, slot, slot + 1});
      const uint64_t offset = random.below(1000);
      expected.append(random.below(2), '?');
      transfers.push_back({content.get(), offset, length, expected.size(), 0});
      expected.append(noise(), offset, length);
      total += length;
    }
    const Ring ring(1 + round % 3);
    LateDrain drain(ring, expected.size());
    EXPECT_EQ(pump(transfers, ring, drain), total);
    EXPECT_TRUE(drain.finish() == expected) << "round " << round;
  }
}

TEST(Pump, NeighboursAreJoinedWithinAnAllocationOnly) {
  const ContentPtr content = make_literal(noise());
  const std::vector<Transfer> transfers{{content.get(), 0, 512, 0, 1},
                                        {content.get(), 0, 512, 512, 1},
                                        {content.get(), 0, 512, 1024, 2}};
  const Ring ring(1);
  LateDrain drain(ring, 1536);
  pump(transfers, ring, drain);
  EXPECT_EQ(drain.piece_count, 2);
}

TEST(Pump, AStopComesAfterOneRoundAndCountsWhatWasSent) {
  const ContentPtr content = make_literal(noise());
  const std::vector<Transfer> transfers{{content.get(), 0, 3, 0, 0},
                                        {content.get(), 3, noise().size() - 3, 3, 0}};
  const Ring ring(1);
  LateDrain drain(ring, noise().size());
  const Cancellation cancelled([] { return true; });
  const uint64_t sent = pump(transfers, ring, drain);
  EXPECT_EQ(sent, slot - 253);
  EXPECT_TRUE(drain.finish() == noise().substr(0, sent) + std::string(noise().size() - sent, '?'));
}

TEST(Pump, AFailedReadNamesItsTransferAndSendsNothingOfItsSlot) {
  const ContentPtr content = make_literal("readable");
  const Unreadable unreadable;
  const std::vector<Transfer> transfers{{content.get(), 0, 8, 0, 0}, {&unreadable, 0, 10, 8, 0}};
  const Ring ring(2);
  LateDrain drain(ring, 18);
  try {
    pump(transfers, ring, drain);
    FAIL();
  } catch (const Failure& failure) {
    EXPECT_EQ(failure.code(), EIO);
    EXPECT_EQ(failure.item(), 1);
    EXPECT_STREQ(failure.what(), "no disk");
  }
  EXPECT_EQ(drain.piece_count, 0);
}

}  // namespace
}  // namespace stfs::gpu
