#include "discover/file_name.h"

#include <gtest/gtest.h>

namespace stfs {
namespace {

TEST(FileName, VariantsAreFoundInEverySpelling) {
  for (const std::string_view name :
       {"x.fp16.safetensors", "x.fp16-00001-of-00002.safetensors", "x-00001-of-00002.fp16.SFT",
        "x.safetensors.index.fp16.json", "x.safetensors.fp16.index.json"}) {
    const std::optional<FileName> file = classify(name, "");
    ASSERT_TRUE(file) << name;
    EXPECT_EQ(std::tie(file->stem, file->variant), std::tuple("x", "fp16")) << name;
    EXPECT_EQ(file->is_index, name.ends_with(".json"));
  }
}

TEST(FileName, AShardKnowsItsSiblings) {
  EXPECT_EQ(classify("m-002-of-011.bin", "")->numbering->name_of(10), "m-010-of-011.bin");
}

TEST(FileName, OtherFilesAreNotWeights) {
  for (const std::string_view name :
       {"._x.safetensors", "config.json", "training_args.bin", "rng_state_3.pth", "optimizer.pt",
        "x.safetensors.part", "bin"}) {
    EXPECT_FALSE(classify(name, "")) << name;
  }
}

}  // namespace
}  // namespace stfs
