#include "base/unicode.h"
#include "cli/terminal/abbreviator.h"
#include "cli/terminal/output.h"

#include <gmock/gmock.h>

namespace stfs {
namespace {

TEST(Terminal, MeasuresColumnsAndNotBytes) {
  EXPECT_EQ(display_width("abc"), 3);
  EXPECT_EQ(display_width("é重み"), 5);
  EXPECT_EQ(display_width("e\u0301"), 1);
}

TEST(Terminal, ShortensInTheMiddle) {
  EXPECT_EQ(shorten("embed_tokens.weight", 19), "embed_tokens.weight");
  EXPECT_EQ(shorten("embed_tokens.weight", 12), "embe….weight");
  EXPECT_EQ(shorten("重重重重重みみみみみ", 10), "重…みみみ");
}

std::vector<std::string> abbreviated(std::vector<std::string> names, size_t width) {
  Abbreviator abbreviator;
  for (const std::string& name : names) abbreviator.add(name);
  for (std::string& name : names) name = abbreviator.shorten(name, width);
  return names;
}

TEST(Abbreviator, KeepsWhatTellsNamesApart) {
  const std::vector<std::string> llama{"model.layers.22.mlp.down_proj.weight",
                                       "model.layers.22.mlp.gate_proj.weight", "model.norm.weight"};
  EXPECT_THAT(abbreviated(llama, 24),
              testing::ElementsAre("…22.mlp.down_proj.weight", "…22.mlp.gate_proj.weight",
                                   "model.norm.weight"));
  EXPECT_THAT(abbreviated(llama, 11), testing::ElementsAre("…22…down_p…", "…22…gate_p…", "…norm…"));
  EXPECT_THAT(
      abbreviated(
          {"encoder.layer.1.attention.output.dense.bias", "encoder.layer.1.output.dense.bias"}, 21),
      testing::ElementsAre("…1…output.dense.bias", "…1.output.dense.bias"));
  EXPECT_THAT(abbreviated({"lora_unet_down_blocks_2_attn_to_k.up.weight",
                           "lora_unet_up_blocks_2_attn_to_k.up.weight"},
                          22),
              testing::ElementsAre("…down…2…to_k.up.weight", "…up…2…to_k.up.weight"));
}

TEST(Terminal, KeepsLinesButEscapesOtherControls) {
  EXPECT_EQ(printable_lines("a\tb\n\x1b[0m\xff"), "a\tb\n\\u001b[0m\\xff");
}

TEST(Terminal, FindsACharacterThatWasCut) {
  EXPECT_EQ(unfinished_length("a重"), 0);
  EXPECT_EQ(unfinished_length("a\xe9"), 1);
  EXPECT_EQ(unfinished_length("a\xe9\x87"), 2);
}

}  // namespace
}  // namespace stfs
