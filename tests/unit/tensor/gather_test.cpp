#include "tensor/kernels/gather.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>

#include "base/bytes.h"
#include "base/checked.h"
#include "support/random.h"
#include "support/scalar_twins.h"

namespace stfs {
namespace {

// Bytes that end, or start, at a page which cannot be read. Sanitizers do not see vector gathers.
class FencedBytes {
 public:
  FencedBytes(std::string_view bytes, bool fence_after)
      : page_(getpagesize()),
        size_(round_up(bytes.size(), page_) + 2 * page_),
        area_(static_cast<std::byte*>(
            mmap(nullptr, size_, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0))),
        data_(area_ + (fence_after ? size_ - page_ - bytes.size() : page_)) {
    mprotect(area_ + page_, size_ - 2 * page_, PROT_READ | PROT_WRITE);
    std::memcpy(data_, bytes.data(), bytes.size());
  }
  ~FencedBytes() { munmap(area_, size_); }

  const std::byte* data() const { return data_; }

 private:
  size_t page_, size_;
  std::byte* area_;
  std::byte* data_;
};

Box random_box(test::Random& random) {
  Box box;
  box.rank = random.between(1, 3);
  uint64_t pitch = 1;
  for (size_t i = box.rank; i-- > 0;) {
    const uint64_t count = random.between(1, box.rank == 3 && i == 0 ? 3 : 150);
    const int64_t step = random.one_of<int64_t>({1, 1, 1, -1, 0, 2, 3, 4, 8, -5, 151, 256, -170});
    box.sides[i] = {count, step, pitch};
    pitch *= count;
  }
  box.source = -box.lowest();
  return box;
}

// The source offset of each element of the output.
std::vector<int64_t> offsets_of(const Box& box) {
  std::vector<int64_t> offsets(box.count(), box.source);
  for (size_t n = 0; n < offsets.size(); ++n) {
    for (const Side& side : std::span(box.sides).first(box.rank)) {
      offsets[n] += static_cast<int64_t>(n / side.target_step % side.count) * side.source_step;
    }
  }
  return offsets;
}

STFS_ON_EVERY_TARGET(Gather);

TEST_P(Gather, EqualsAPlainLoopAndStaysInsideTheBox) {
  test::Random random(1);
  const std::string noise = random.bytes(2 * MiB);
  for (int round = 0; round < 600; ++round) {
    const Box box = random_box(random);
    const size_t width = size_t{1} << (round % 5);
    const std::string_view stored = std::string_view(noise).substr(0, box.extent() * width);
    std::string expected;
    for (const int64_t offset : offsets_of(box)) expected += stored.substr(offset * width, width);
    expected += "fence";

    std::string out = std::string(box.count() * width, '?') + "fence";
    gather(box, width, FencedBytes(stored, round % 3 != 0).data(), mutable_bytes_of(out).data());
    ASSERT_TRUE(out == expected) << "round " << round;
  }
}

TEST_P(Gather, NibblesComeLowFirst) {
  test::Random random(2);
  for (int round = 0; round < 100; ++round) {
    Box box = random_box(random);
    box.source += round % 2;
    const std::string stored = random.bytes(divide_up(box.lowest() + box.extent(), 2));
    std::string expected;
    for (const int64_t offset : offsets_of(box)) {
      const auto pair = static_cast<uint8_t>(stored[offset / 2]);
      expected += static_cast<char>(offset % 2 == 0 ? pair % 16 : pair / 16);
    }
    std::string out(box.count(), '?');
    gather_nibbles(box, FencedBytes(stored, true).data(), mutable_bytes_of(out).data());
    ASSERT_TRUE(out == expected) << "round " << round;
  }
}

}  // namespace
}  // namespace stfs
