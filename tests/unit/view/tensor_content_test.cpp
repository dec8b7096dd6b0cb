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
  EXPECT_EQ(text_of(TensorContent(array.view("[1:]")).mapped(1, 3)), "def");
  EXPECT_TRUE(TensorContent(array.view(".T")).mapped(0, 6).empty());
  EXPECT_TRUE(TensorContent(array.view(".f32")).mapped(0, 4).empty());
}

TEST(TensorContent, ABandEndsWithACacheLineOfTheSource) {
  // The elements start at byte 1, so the first line holds 63 columns.
  const StoredArray array(Dtype::u8, {10, 128}, std::string(1280, 'x'));
  const TensorContent transposed(array.view(".T"));
  EXPECT_EQ(transposed.band_end(0), 63 * 10);
  EXPECT_EQ(transposed.band_end(629), 63 * 10);
  EXPECT_EQ(transposed.band_end(630), 127 * 10);
  EXPECT_EQ(transposed.band_end(1279), 128 * 10);
  EXPECT_EQ(TensorContent(array.view("[:,60:].T.f32")).band_end(0), 3 * 10 * 4);
  EXPECT_EQ(TensorContent(array.view("[:,5:9]")).band_end(0), 0);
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
