#include "io/inflated.h"

#include <gtest/gtest.h>
#include <zlib.h>

#include "io/local/local_source.h"
#include "runtime/parallel.h"
#include "support/failure.h"
#include "support/random.h"
#include "support/temporary_folder.h"

namespace stfs {
namespace {

class Inflating : public testing::Test {
 protected:
  // Noise between long repeats, so that matches and stored blocks both cross our blocks' edges.
  void deflate_about(size_t size) {
    test::Random random(size);
    while (plain_.size() < size) {
      plain_ += random.bytes(random.below(40'000));
      plain_.append(random.below(400'000), static_cast<char>(random.bits()));
    }
    plain_.resize(size);
    const auto* input = reinterpret_cast<const Bytef*>(plain_.data());
    std::string wrapped(compressBound(size), '\0');
    uLongf length = wrapped.size();
    ASSERT_EQ(compress2(reinterpret_cast<Bytef*>(wrapped.data()), &length, input, size, 1), Z_OK);
    wrapped.resize(length);
    source_ = std::make_unique<LocalSource>(folder_.write("stream", wrapped), IoMode::pread);
    // zlib's own format has two bytes before the stream, and four after.
    stream_ = {2, length - 6, size, static_cast<uint32_t>(crc32_z(0, input, size))};
  }

  static std::string read(const Inflated& inflated, uint64_t offset, size_t length) {
    std::string bytes(length, '?');
    inflated.read(offset, mutable_bytes_of(bytes));
    return bytes;
  }

  test::TemporaryFolder folder_;
  std::string plain_;
  std::unique_ptr<LocalSource> source_;
  DeflateStream stream_{};
};

TEST_F(Inflating, ThreadsReadAnyRangeOfMoreThanIsKept) {
  deflate_about(40 * MiB + 1);
  const Inflated inflated(*source_, stream_);
  parallel_for_blocking(60, 4, [&](size_t seed) {
    test::Random random(seed);
    const uint64_t offset = random.below(plain_.size());
    const uint64_t length = std::min(random.below(600 * KiB), plain_.size() - offset);
    EXPECT_TRUE(read(inflated, offset, length) == plain_.substr(offset, length)) << offset;
  });
}

TEST_F(Inflating, AStreamMayEndOnABlocksEdge) {
  deflate_about(512 * KiB);
  EXPECT_TRUE(read(Inflated(*source_, stream_), 0, plain_.size()) == plain_);
}

TEST_F(Inflating, AFalseClaimIsAnErrorAndNeverPadding) {
  deflate_about(600 * KiB);
  const auto fails = [&](DeflateStream claim, std::string_view cause) {
    return test::fails_with(EIO, {"stream", cause},
                            [&] { read(Inflated(*source_, claim), 0, claim.size); });
  };
  const DeflateStream s = stream_;
  EXPECT_TRUE(fails({s.offset, s.stored_size, s.size + 1, 0}, "ends early"));
  EXPECT_TRUE(fails({s.offset, s.stored_size / 2, s.size, 0}, "ends early"));
  EXPECT_TRUE(fails({s.offset, s.stored_size, s.size - 1, s.crc}, "CRC"));
  EXPECT_TRUE(fails({0, s.stored_size, s.size, 0}, "damaged"));
}

}  // namespace
}  // namespace stfs
