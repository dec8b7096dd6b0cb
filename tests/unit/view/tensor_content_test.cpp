#include "view/tensor_content.h"

#include <gtest/gtest.h>

#include "support/failure.h"
#include "support/stored_array.h"

namespace stfs {
namespace {

using test::fails_with;
using test::read_range;
using test::read_whole;
using test::StoredArray;

TEST(TensorContent, AReadMayStartAndEndInsideElements) {
  for (const IoMode io : {IoMode::mmap, IoMode::pread}) {
    const StoredArray array(Dtype::u32, {2, 2}, "abcdEFGHijklMNOP", io);
    const TensorContent content(array.view(".T.be"));
    const std::string expected = "dcbalkjiHGFEPONM";
    for (size_t start = 0; start <= 16; ++start) {
      for (size_t length = 0; start + length <= 16; ++length) {
        ASSERT_EQ(read_range(content, start, length), expected.substr(start, length));
      }
    }
  }
}

TEST(TensorContent, OnlyAnUnchangedRunComesFromTheMapping) {
  const StoredArray array(Dtype::u8, {3, 2}, "abcdef");
  const auto lent = [&](std::string_view steps, uint64_t offset, size_t length) {
    std::string text = "not lent";
    TensorContent(array.view(steps)).lend(offset, length, [&](auto bytes) {
      text = text_of(bytes);
    });
    return text;
  };
  EXPECT_EQ(lent("[1:]", 1, 3), "def");
  EXPECT_EQ(lent(".T", 0, 6), "not lent");
  EXPECT_EQ(lent(".f32", 0, 4), "not lent");
}

TEST(TensorContent, AChangeDuringALoanFailsAfterIt) {
  const StoredArray array(Dtype::u8, {6}, "abcdef");
  const auto change = [&](auto) { std::filesystem::resize_file(array.path(), 100); };
  EXPECT_TRUE(
      fails_with(EIO, {"changed"}, [&] { TensorContent(array.view()).lend(0, 6, change); }));
}

TEST(TensorContent, ACutSourceIsAnErrorAndNoCrash) {
  for (const IoMode io : {IoMode::mmap, IoMode::pread}) {
    for (const std::string_view steps : {"", ".T", ".f32", "[::2,::3].f16"}) {
      const StoredArray array(Dtype::u8, {256, 256}, std::string(65536, 'x'), io);
      const TensorContent content(array.view(steps));
      std::filesystem::resize_file(array.path(), 5000);
      EXPECT_TRUE(fails_with(EIO, {array.path(), "changed"}, [&] { read_whole(content); }))
          << steps;
    }
  }
}

}  // namespace
}  // namespace stfs
