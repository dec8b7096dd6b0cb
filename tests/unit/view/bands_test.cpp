#include "view/bands.h"

#include <gtest/gtest.h>

#include <atomic>
#include <cmath>
#include <numeric>
#include <random>

#include "measure/passes.h"
#include "runtime/parallel.h"
#include "support/stored_array.h"
#include "view/tensor_content.h"

namespace stfs::test {
namespace {

// Counts what is gathered.
class Watched final : public Elements {
 public:
  explicit Watched(ElementsPtr inner) : Elements(inner->dtype()), inner_(std::move(inner)) {}

  void gather(const Box& box, std::byte* out) const override {
    gathered += box.count();
    ++boxes;
    inner_->gather(box, out);
  }
  std::span<const Source* const> sources() const override { return inner_->sources(); }
  uint64_t fetch_length() const override { return inner_->fetch_length(); }

  mutable std::atomic<uint64_t> gathered = 0;
  mutable std::atomic<uint64_t> boxes = 0;

 private:
  ElementsPtr inner_;
};

std::string counting(size_t count) {
  std::vector<uint32_t> values(count);
  std::iota(values.begin(), values.end(), 0);
  return std::string(text_of(std::as_bytes(std::span(values))));
}

TEST(Bands, GiveTheRightValuesInAnyOrderOfReads) {
  const std::string stored = counting(size_t{2} * 1100 * 1500);
  for (const IoMode io : {IoMode::mmap, IoMode::pread}) {
    for (const auto& [shape, steps] : {std::pair{Shape{2200, 1500}, ".T"},
                                       {{2200, 1500}, "[::-1,::-2].T"},
                                       {{2200, 1500}, "[:900and1000:,5:200and700:].T"},
                                       {{2, 1100, 1500}, ".T"}}) {
      const StoredArray array(Dtype::u32, shape, stored, io);
      const Tensor tensor = array.view(steps);
      const TensorContent content(tensor);
      ASSERT_TRUE(content.has_bands()) << steps;
      std::vector<uint32_t> expected(tensor.layout.count());
      for (size_t i = 0; i < expected.size(); ++i) {
        int64_t offset = tensor.layout.offset();
        uint64_t rest = i;
        for (size_t k = tensor.layout.rank(); k-- > 0; rest /= tensor.layout.axes()[k].size()) {
          offset += tensor.layout.axes()[k].offset_of(rest % tensor.layout.axes()[k].size());
        }
        expected[i] = offset;
      }
      const std::string_view bytes = text_of(std::as_bytes(std::span(expected)));
      constexpr size_t piece = 100'001;
      const size_t pieces = (bytes.size() + piece - 1) / piece;
      parallel_for_blocking(2 * pieces, 3, [&, name = steps](size_t i) {
        const size_t offset = (i < pieces ? i : std::mt19937(i)() % pieces) * piece;
        const std::string_view wanted = bytes.substr(offset, piece);
        EXPECT_TRUE(read_range(content, offset, wanted.size()) == wanted)
            << name << " at " << offset;
      });
    }
  }
}

class WatchedTransposition : public testing::Test {
 protected:
  StoredArray array{Dtype::u32, {4096, 256}, counting(size_t{4096} * 256)};
  std::shared_ptr<Watched> watched = std::make_shared<Watched>(array.view().elements);
  Tensor tensor{watched, array.view(".T").layout};
};

TEST_F(WatchedTransposition, SmallReadsInOrderShareTheirBands) {
  const TensorContent content(tensor);
  for (uint64_t offset = 0; offset < content.size(); offset += 4096)
    read_range(content, offset, 4096);
  EXPECT_LT(watched->boxes, 20);
  EXPECT_LE(watched->gathered, tensor.layout.count() + 4096);
}

TEST_F(WatchedTransposition, AReadHereAndThereMakesNoBand) {
  const TensorContent content(tensor);
  for (const uint64_t offset : {0, 3'000'000, 1'100'000}) read_range(content, offset, 4096);
  EXPECT_EQ(watched->gathered, 3 * 1024);
}

// The mount asks for a loan before it reads.
TEST_F(WatchedTransposition, ARefusedLoanIsNoSignOfASequentialReader) {
  const TensorContent content(tensor);
  EXPECT_FALSE(content.lend(0, 64 * KiB, [](Bytes) {}));
  read_range(content, 0, 64 * KiB);
  EXPECT_EQ(watched->gathered, 16 * KiB);
}

TEST(Bands, StatisticsFindTheFirstNanInTheShownOrder) {
  const StoredArray array(Dtype::f32, {2, 3}, bytes_from<float>({0, 0, NAN, NAN, 0, 0}));
  EXPECT_EQ(statistics_of(array.view()).first_nonfinite, 2);
  EXPECT_EQ(statistics_of(array.view(".T")).first_nonfinite, 1);
  EXPECT_TRUE(in_storage_order(array.view(".T")).layout.contiguous_start());
}

}  // namespace
}  // namespace stfs::test
