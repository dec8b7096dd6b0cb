#include "catalog/known_settings.h"

#include <gtest/gtest.h>

#include <array>

namespace stfs {
namespace {

constexpr auto example_settings = std::to_array<KnownSettings>({
    {"rank notes groups"},
    {"mode", "plain true 4"},
    {"*", "", "groups"},
    {"bits", "", "groups.*"},
});

std::string unknown_in(const std::string& text, std::string_view claimed = "") {
  const json::Document document(text, "the test's config");
  Ledger<json::Node> settings = ledger_of(document.top());
  settings.claim(claimed);
  return find_unknown_setting(settings, example_settings);
}

TEST(KnownSettings, PassWhatIsKnownClaimedOrOff) {
  EXPECT_EQ(unknown_in(R"({"rank": 8, "mode": "PLAIN", "notes": {"any": 1}})"), "");
  EXPECT_EQ(unknown_in(R"({"mode": 4.0, "groups": {"a.b": {"bits": 4}}})"), "");
  EXPECT_EQ(unknown_in(R"({"a": null, "b": false, "c": "", "d": [], "e": {}})"), "");
  EXPECT_EQ(unknown_in(R"({"own": 1, "own": 2})", "own"), "");
}

TEST(KnownSettings, NameWhatIsLeft) {
  EXPECT_EQ(unknown_in(R"({"shift": 0})"), "the setting 'shift' with the value '0'");
  EXPECT_EQ(unknown_in(R"({"mode": "tiled"})"), "the setting 'mode' with the value 'tiled'");
  EXPECT_EQ(unknown_in(R"({"mode": ["plain"]})"), "the setting 'mode' with the value '[plain]'");
  EXPECT_EQ(unknown_in(R"({"groups": {"a": [1]}})"), "the setting 'groups.a' with the value '[1]'");
  EXPECT_EQ(unknown_in(R"({"groups": {"a": {"rank": [1]}}})"),
            "the setting 'groups.a.rank' with the value '[1]'");
}

TEST(Ledger, KeepsWhatNobodyClaimed) {
  Ledger<int> ledger({{"up_scale", 1}, {"down", 2}, {"up", 3}});
  EXPECT_EQ(ledger.starting_with("up").size(), 2);
  EXPECT_EQ(ledger.claim("u"), nullptr);
  EXPECT_EQ(*ledger.claim("up"), 3);
  EXPECT_EQ(*ledger.find("down"), 2);
  const std::vector<Ledger<int>::Line> rest = ledger.unclaimed();
  ASSERT_EQ(rest.size(), 2);
  EXPECT_EQ(rest[0].name, "down");
  EXPECT_EQ(rest[1].name, "up_scale");
}

}  // namespace
}  // namespace stfs
