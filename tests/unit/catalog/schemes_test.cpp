// Each scheme on a weight that is small enough to work out by hand.
#include <gmock/gmock.h>

#include "support/edited_models.h"
#include "support/failure.h"

namespace stfs::test {
namespace {

using testing::ElementsAre;

// In F8_E4M3: 1, 2, -1 and 0.5.
const TensorToSave fp8_codes{"fc.weight", "F8_E4M3", {2, 2}, "\x38\x40\xB8\x30"};

MemoryFiles quantised_model(const std::string& settings, const std::vector<TensorToSave>& tensors) {
  return {{"config.json", {R"({"quantization_config":)" + settings + "}"}},
          {"model.safetensors", safetensors_of(tensors)}};
}

std::vector<double> decoded(const std::string& settings, const std::vector<TensorToSave>& tensors) {
  const Catalog catalog = edited(quantised_model(settings, tensors), "dequantize,dtype=f32");
  EXPECT_THAT(names_of(catalog), ElementsAre("fc.weight"));
  return values_of(catalog[0]);
}

TEST(Schemes, BlockFp8Multiplies) {
  EXPECT_THAT(
      decoded(R"({"quant_method":"fp8","weight_block_size":[1,2]})",
              {fp8_codes, {"fc.weight_scale_inv", "F32", {2, 1}, bytes_from<float>({2, 10})}}),
      ElementsAre(2, 4, -10, 5));
}

TEST(Schemes, BitsandbytesInt8ScalesEachRow) {
  EXPECT_THAT(decoded(R"({"quant_method":"bitsandbytes"})",
                      {{"fc.weight", "I8", {2, 1}, "\x7F\x81"},
                       {"fc.SCB", "F32", {2}, bytes_from<float>({127, 254})}}),
              ElementsAre(127, -254));
}

TEST(Schemes, GptqStoresItsZeroPointsLessOneOnlyInVersion1) {
  const std::vector<TensorToSave> tensors{
      {"fc.qweight", "I32", {1, 4}, bytes_from<uint32_t>({0x04030201, 0, 0, 0})},
      {"fc.qzeros", "I32", {1, 1}, bytes_from<uint32_t>({1})},
      {"fc.scales", "F32", {1, 4}, bytes_from<float>({2, 0, 0, 0})}};
  const auto first_row = [&](const char* format) {
    std::vector<double> values = decoded(
        fmt::format(
            R"({{"quant_method":"gptq","bits":8,"group_size":-1,"checkpoint_format":"{}"}})",
            format),
        tensors);
    values.resize(4);
    return values;
  };
  EXPECT_THAT(first_row("gptq_v2"), ElementsAre(0, 2, 4, 6));
  EXPECT_THAT(first_row("gptq"), ElementsAre(-2, 0, 2, 4));
}

TEST(Schemes, AwqInterleavesItsOutputs) {
  EXPECT_THAT(decoded(R"({"quant_method":"awq","bits":4,"group_size":1})",
                      {{"fc.qweight", "I32", {1, 1}, bytes_from<uint32_t>({0x76543210})},
                       {"fc.qzeros", "I32", {1, 1}, bytes_from<uint32_t>({0})},
                       {"fc.scales", "F32", {1, 8}, bytes_from<float>({1, 1, 1, 1, 1, 1, 1, 1})}}),
              ElementsAre(0, 4, 1, 5, 2, 6, 3, 7));
}

TEST(Schemes, WhatNobodyClaimsIsRefusedByName) {
  const TensorToSave scale{"fc.weight_scale", "F32", {1}, bytes_from<float>({2})};
  EXPECT_TRUE(fails_with(EINVAL, {"twist"}, [&] {
    decoded(R"({"quant_method":"fp8","twist":true})", {fp8_codes, scale});
  }));
  EXPECT_TRUE(fails_with(EINVAL, {"fc.twist"}, [&] {
    decoded(R"({"quant_method":"fp8"})", {fp8_codes, scale, {"fc.twist", "F32", {1}, scale.bytes}});
  }));
}

}  // namespace
}  // namespace stfs::test
