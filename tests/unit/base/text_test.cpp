#include "base/text.h"
#include "base/unicode.h"

#include <gtest/gtest.h>

#include <algorithm>

namespace stfs {
namespace {

TEST(Text, NothingPrintableSteersATerminal) {
  EXPECT_EQ(printable("wörd 層"), "wörd 層");
  EXPECT_EQ(printable("a\x1B[2J\n"), "a\\x1b[2J\\x0a");
  EXPECT_EQ(printable("\xC2\x9B"), "\\xc2\\x9b");
  EXPECT_EQ(printable("\xE2\x80\xAE"), "\\xe2\\x80\\xae");  // NOLINT: a right-to-left override
  EXPECT_EQ(printable("\xFF\xC0\x80\xED\xA0\x80"), "\\xff\\xc0\\x80\\xed\\xa0\\x80");
}

TEST(Text, ShellWordsAreQuotedOnlyWhenTheyMustBe) {
  EXPECT_EQ(shell_word("/mnt/m/a.b"), "/mnt/m/a.b");
  EXPECT_EQ(shell_word("w[0]"), "'w[0]'");
  EXPECT_EQ(shell_word("it's"), R"('it'\''s')");
  EXPECT_EQ(shell_word(""), "''");
}

TEST(Text, NumbersSortByValue) {
  const std::vector<std::string> sorted{
      "", "a", "a2", "a2.b", "a10", "a99999999999999999999998", "a99999999999999999999999", "b"};
  for (size_t i = 0; i < sorted.size(); ++i) {
    for (size_t j = 0; j < sorted.size(); ++j) {
      EXPECT_EQ(natural_less(sorted[i], sorted[j]), i < j) << sorted[i] << " " << sorted[j];
    }
  }
  EXPECT_NE(natural_less("a02", "a2"), natural_less("a2", "a02"));
}

TEST(Text, Utf8IsCheckedAtEveryPosition) {
  for (size_t before = 0; before < 20; ++before) {
    EXPECT_TRUE(is_utf8(std::string(before, 'a') + "é, and more"));
    EXPECT_FALSE(is_utf8(std::string(before, 'a') + "\xC3, and more"));
  }
}

TEST(Text, AnOddByteIsFoundAtEveryPosition) {
  for (size_t size = 1; size < 40; ++size) {
    EXPECT_TRUE(is_printable_ascii(std::string(size, '~'), '/', '%'));
    for (size_t at = 0; at < size; ++at) {
      for (const char odd : {'\0', '\x1F', '\x7F', '\xC3', '/', '%'}) {
        EXPECT_FALSE(is_printable_ascii(std::string(size, ' ').replace(at, 1, 1, odd), '/', '%'));
      }
    }
  }
}

TEST(Text, SizesRoundIntoTheNextUnit) {
  EXPECT_EQ(human_bytes(1536), "1.5 KiB");
  EXPECT_EQ(human_bytes((1 << 20) - 1), "1.0 MiB");
  EXPECT_EQ(human_count(81'912'576), "81.9M");
  EXPECT_EQ(human_count(999'999), "1.0M");
}

}  // namespace
}  // namespace stfs
