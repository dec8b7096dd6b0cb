#include "cli/terminal/terminal.h"
#include "base/unicode.h"

#include <gtest/gtest.h>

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

TEST(Terminal, ShorteningKeepsTheLayersNumber) {
  EXPECT_EQ(shorten("encoder.layer.11.attention.key.bias", 31), "encoder.l…11.attention.key.bias");
  EXPECT_EQ(shorten("encoder.layer.11.attention.key.bias", 18), "enc…11.a….key.bias");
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
