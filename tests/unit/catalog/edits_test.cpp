#include "catalog/edits.h"

#include <gmock/gmock.h>

#include "support/edited_models.h"
#include "support/failure.h"

namespace stfs::test {
namespace {

using testing::ElementsAre;

const MemoryFiles three_tensors{
    {"model.safetensors", safetensors_of({{"a.w", "F32", {2, 2}, bytes_from<float>({1, 2, 3, 4})},
                                          {"a.b", "F32", {1}, bytes_from<float>({1 + 0x1p-10F})},
                                          {"n", "U8", {1}, "\7"}})}};

TEST(Edits, ApplyInTheManualsOrderWhateverTheOrderOfTheOptions) {
  const Catalog catalog =
      edited(three_tensors, "dtype=f64,view=x:.T,rename=w:x,strip=a.,exclude=a.b");
  EXPECT_THAT(names_of(catalog), ElementsAre("x", "n"));
  EXPECT_EQ(catalog[0].dtype(), Dtype::f64);
  EXPECT_THAT(values_of(catalog[0]), ElementsAre(1, 3, 2, 4));
  EXPECT_EQ(catalog[1].dtype(), Dtype::u8);
}

TEST(Edits, AViewsConversionIsFinalAndAnIndexIsNot) {
  const Catalog catalog = edited(three_tensors, "view=a.b:.bf16,view=a.w:[1],dtype=f64");
  EXPECT_EQ(catalog[0].dtype(), Dtype::f64);
  EXPECT_THAT(values_of(catalog[0]), ElementsAre(3, 4));
  EXPECT_EQ(catalog[1].dtype(), Dtype::bf16);
  EXPECT_THAT(values_of(catalog[1]), ElementsAre(1));
}

TEST(Edits, RememberWhatTheyTookOut) {
  const Catalog catalog = edited(three_tensors, "exclude=n,view=a.w:[0],view=a.b:.f16");
  ASSERT_EQ(catalog.filtered_out.size(), 1);
  EXPECT_EQ(catalog.filtered_out[0].name(), "n");
  ASSERT_EQ(catalog.replaced.size(), 1);
  EXPECT_EQ(catalog.replaced[0].name(), "a.w");
}

TEST(Edits, RenamesSwapButNeverClash) {
  EXPECT_THAT(names_of(edited(three_tensors, "rename=a.w:n,rename=n:a.w")),
              ElementsAre("n", "a.b", "a.w"));
  EXPECT_TRUE(fails_with(EINVAL, {"'a.w'", "'n'"}, [] { edited(three_tensors, "rename=a.w:n"); }));
  EXPECT_TRUE(
      fails_with(EINVAL, {"matches no tensor"}, [] { edited(three_tensors, "rename=q:r"); }));
}

}  // namespace
}  // namespace stfs::test
