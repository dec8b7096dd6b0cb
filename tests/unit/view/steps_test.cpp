#include "view/steps.h"

#include "support/failure.h"
#include "support/stored_array.h"

namespace stfs {
namespace {

using test::fails_with;
using test::StoredArray;

TEST(Steps, ShapesFollowNumPy) {
  const StoredArray array(Dtype::u8, {4, 5, 6}, std::string(120, 'x'));
  const std::pair<std::string_view, Shape> cases[] = {
      {"[3]", {5, 6}},
      {"[-1, -5 ,0]", {}},
      {"[1,]", {5, 6}},
      {"[...,2]", {4, 5}},
      {"[0,...,0,0]", {}},
      {"[2:99,::-2,5:1]", {2, 3, 0}},
      {"[-99999999999999999999999:99999999999999999999999]", {4, 5, 6}},
      {"[::99999999999999999999999]", {1, 5, 6}},
      {"[3and0and3]", {3, 5, 6}},
      {"[[2]]", {1, 5, 6}},
      {"[[3,1],0]", {2, 6}},
      {"[1of2,:,0of3and2of3]", {2, 5, 4}},
      {"[1].T[1:].f32", {5, 5}},
  };
  for (const auto& [steps, shape] : cases)
    EXPECT_EQ(array.view(steps).layout.shape(), shape) << steps;
}

TEST(Steps, EachMistakeHasItsErrno) {
  const StoredArray array(Dtype::u8, {4, 6}, std::string(24, 'x'));
  const auto expect = [&](int code, std::initializer_list<std::string_view> names) {
    for (const std::string_view name : names) {
      EXPECT_TRUE(fails_with(code, {}, [&] { array.view(name); })) << name;
    }
  };
  expect(ENOENT, {".", ".t", ".F32", ".i8", ".npy.T", ".npy[0]", ".be.T", ".be.npy", "[0]x"});
  expect(EINVAL, {"[",         "[]",     "[0",     "[,]",    "[a]",       "[+1]",     "[1+2]",
                  "[Nine]",    "[1.5]",  "[1 2]",  "[-]",    "[0,0,0]",   "[::0]",    "[1:2:3:4]",
                  "[...,...]", "[0and]", "[0of3]", "[0of0]", "[[0],[1]]", "[0][0][0]"});
  expect(ERANGE, {"[4]", "[-5]", "[0,6]", "[0and4]", "[2of2]", "[99999999999999999999999999]"});
  EXPECT_TRUE(
      fails_with(ERANGE, {"row 9 is outside axis 0, which has 4"}, [&] { array.view("[9]"); }));
}

TEST(Steps, JoinsCannotMakeAVastFile) {
  const StoredArray array(Dtype::u8, {100'000}, std::string(100'000, 'x'));
  std::string steps;
  for (int i = 0; i < 6; ++i) steps += "[:and:]";
  EXPECT_EQ(array.view(steps).size(), 6'400'000);
  EXPECT_TRUE(fails_with(EFBIG, {"64 times"}, [&] { array.view(steps + "[:and0]"); }));
}

TEST(Steps, PackedResultsAreWholeBytes) {
  const StoredArray nibbles(Dtype::f4, {2, 3}, "abc");
  EXPECT_TRUE(fails_with(EINVAL, {"convert first"}, [&] { nibbles.view("[1]"); }));
  EXPECT_TRUE(fails_with(EINVAL, {}, [&] { nibbles.view(".T"); }));
  EXPECT_EQ(nibbles.view(".f32[1]").size(), 12);
  EXPECT_EQ(row_count(nibbles.view()), 0);

  const StoredArray sixes(Dtype::f6_e2m3, {2, 4}, "abcdef");
  EXPECT_EQ(sixes.view("[1]").source_offset(), 1 + 3);
  EXPECT_EQ(row_count(sixes.view()), 2);
  EXPECT_TRUE(fails_with(EINVAL, {}, [&] { sixes.view("[:,:2]"); }));
  EXPECT_TRUE(fails_with(EINVAL, {"F6_E2M3"}, [&] { sixes.view(".f32"); }));
}

TEST(Steps, OnlyAnUnchangedRunHasAnOffset) {
  const StoredArray array(Dtype::f16, {4, 6}, std::string(48, 'x'));
  for (const std::string_view steps : {"[1:3]", "[1]", "[1and2]", "[1:].T.T", "[1].f16"}) {
    EXPECT_EQ(array.view(steps).source_offset(), 1 + 12) << steps;
  }
  for (const std::string_view steps : {".T", "[::2]", "[:,1]", "[::-1]", ".f32", ".be"}) {
    EXPECT_EQ(array.view(steps).source_offset(), std::nullopt) << steps;
  }
}

TEST(Steps, NamesInSlicesFoldersGetTheirBrackets) {
  EXPECT_EQ(bracket_leading_index("0:8,::2.T.npy"), "[0:8,::2].T.npy");
  EXPECT_EQ(bracket_leading_index("...,0.f32"), "[...,0].f32");
  EXPECT_EQ(bracket_leading_index("0,....npy"), "[0,...].npy");
  EXPECT_EQ(bracket_leading_index(".npy"), ".npy");
  EXPECT_EQ(bracket_leading_index("3[1]"), "[3][1]");
}

}  // namespace
}  // namespace stfs
