#include <gtest/gtest.h>

#include <cmath>

#include "base/error.h"
#include "json/document.h"
#include "json/encoding.h"
#include "json/writer.h"

namespace stfs::json {
namespace {

using namespace std::string_literals;

template <class Unit>
std::string encoded(std::basic_string_view<Unit> text, bool big_endian) {
  std::string bytes;
  for (const Unit unit : text) {
    for (size_t i = 0; i < sizeof unit; ++i) {
      bytes += static_cast<char>(unit >> 8 * (big_endian ? sizeof unit - 1 - i : i));
    }
  }
  return bytes;
}

TEST(Json, EveryEncodingGivesTheSameText) {
  const std::string expected = R"({"é😀":1})";
  EXPECT_EQ(to_utf8(expected), expected);
  EXPECT_EQ(to_utf8("\uFEFF" + expected), expected);
  for (const bool big_endian : {false, true}) {
    for (const size_t skipped_mark : {0, 1}) {
      const auto narrow = std::u16string_view(u"\uFEFF{\"é😀\":1}").substr(skipped_mark);
      const auto wide = std::u32string_view(U"\uFEFF{\"é😀\":1}").substr(skipped_mark);
      EXPECT_EQ(to_utf8(encoded(narrow, big_endian)), expected);
      EXPECT_EQ(to_utf8(encoded(wide, big_endian)), expected);
    }
  }
}

TEST(Json, WhatCannotBeDecodedStaysInvalid) {
  EXPECT_FALSE(is_utf8(to_utf8("{\0 \0\x00\xD8}\0"s)));
  EXPECT_FALSE(is_utf8(to_utf8("{\0\0\0\xFF\xFF\xFF\x7F"s)));
}

TEST(Json, ASyntaxErrorHasALineAndAColumn) {
  EXPECT_EQ(find_syntax_error("{\r\n  \"a\": 1,\r\n  }"),
            "line 3, column 3: Missing a name for object member");
  EXPECT_TRUE(find_syntax_error("{}\0"s).value().starts_with("line 1, column 3"));
  EXPECT_EQ(find_syntax_error("{}"), std::nullopt);
  EXPECT_EQ(find_syntax_error(std::string(1'000'000, '[')), std::nullopt);
}

TEST(Json, NumbersHaveTheValuesThatPythonGives) {
  const std::pair<const char*, double> cases[] = {{"0e66", 0},
                                                  {"0.0e-30", 0},
                                                  {"0.0000000000000000000000000", 0},
                                                  {"1e-325", 0},
                                                  {"2e-324", 0},
                                                  {"4.9e-324", 0x1p-1074},
                                                  {"9e308", INFINITY},
                                                  {"-Infinity", -INFINITY},
                                                  {"1e-05", 1e-5},
                                                  {"-7", -7},
                                                  {"18446744073709551616", 0x1p64},
                                                  {"0.1e-2147483639", 0}};
  for (const auto& [text, value] : cases)
    EXPECT_EQ(Document(text, "it").top().number(), value) << text;
  EXPECT_TRUE(std::isnan(Document("NaN", "it").top().number().value_or(0)));
  EXPECT_THROW(Document("NaN.5", "it"), Damage);

  const std::string exact = "[-9223372036854775808,18446744073709551615,4,4.0]";
  EXPECT_EQ(Document(exact, "it").top().text(), exact);
}

TEST(Json, WrittenStringsAreValidAndPrintable) {
  const std::string name = "é\"\0\x1B\xC2\x9B\xFF"s;
  EXPECT_EQ(CompactWriter().begin_object().field(name, true).end_object().take(),
            "{\"é\\\"\\u0000\\u001B\\u009b\uFFFD\":true}");
}

}  // namespace
}  // namespace stfs::json
