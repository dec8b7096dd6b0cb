#include "json/set_member.h"

#include <gtest/gtest.h>

#include <vector>

namespace stfs {
namespace {

std::string with_seven(const char* text, const std::vector<std::string>& keys) {
  return json::with_member(text, keys, "7");
}

TEST(SetMember, ChangesOnlyThatValue) {
  EXPECT_EQ(with_seven(R"({"a" : 1.50, "b": {"a": NaN}})", {"a"}), R"({"a" : 7, "b": {"a": NaN}})");
  EXPECT_EQ(with_seven(R"({"a": 1, "b": {"a": [{"a": 2}] }})", {"b", "a"}),
            R"({"a": 1, "b": {"a": 7 }})");
  EXPECT_EQ(with_seven(R"({"a": "x", "a": true})", {"a"}), R"({"a": "x", "a": 7})");
}

TEST(SetMember, AddsAMemberToAnObjectThatIsThere) {
  EXPECT_EQ(with_seven("{\n  \"b\": 1\n}", {"a"}), "{\n  \"a\": 7,\n  \"b\": 1\n}");
  EXPECT_EQ(with_seven(R"({"b": {}})", {"b", "a"}), R"({"b": {"a": 7}})");
  EXPECT_EQ(with_seven(R"({"b": null})", {"b", "a"}), R"({"b": null})");
  EXPECT_EQ(with_seven(R"({"a": 1)", {"a"}), R"({"a": 1)");
}

}  // namespace
}  // namespace stfs
