#include "catalog/name_matcher.h"

#include <gtest/gtest.h>

namespace stfs {
namespace {

using Matches = std::vector<uint32_t>;

NameMatcher matcher_of(std::initializer_list<const char*> names,
                       NameMatcher::Separators separators = NameMatcher::Separators::dots) {
  NameMatcher matcher(separators);
  uint32_t number = 0;
  for (const char* name : names) matcher.add(name, number++);
  return matcher;
}

TEST(NameMatcher, TheExactNameWinsAndOtherSpellingsMayBeAmbiguous) {
  EXPECT_EQ(matcher_of({"model.a", "a", "bert.a"}).find("a"), Matches{1});
  EXPECT_EQ(matcher_of({"model.a", "bert.a"}).find("a"), (Matches{0, 1}));
  EXPECT_EQ(matcher_of({"h.0.a"}).find("transformer.h.0.a"), Matches{0});
}

TEST(NameMatcher, AnEndingAloneDoesNotMatch) {
  const NameMatcher towers = matcher_of({"vision.layers.0.q", "text.layers.0.q"});
  EXPECT_EQ(towers.find("layers.0.q"), Matches{});
  EXPECT_EQ(towers.find("model.layers.0.q"), Matches{});
}

TEST(NameMatcher, RenamingsCombine) {
  EXPECT_EQ(matcher_of({"language_model.model.0.block_sparse_moe.gate"})
                .find("model.language_model.0.mlp.gate"),
            Matches{0});
  EXPECT_EQ(matcher_of({"bert.x.LayerNorm.gamma"}).find("x.LayerNorm.weight"), Matches{0});
}

TEST(NameMatcher, UnderscoresMayStandForDots) {
  const NameMatcher flat =
      matcher_of({"text_model.to_q.0", "a.b_c", "a_b.c"}, NameMatcher::Separators::underscores);
  EXPECT_EQ(flat.find("to_q_0"), Matches{0});
  EXPECT_EQ(flat.find("a_b_c"), (Matches{1, 2}));
}

}  // namespace
}  // namespace stfs
