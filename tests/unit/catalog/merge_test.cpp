#include <gmock/gmock.h>

#include "support/failure.h"
#include "support/memory_models.h"

namespace stfs::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

MemoryFiles two_shards(MemoryFile first, MemoryFile second) {
  return {{"m.sft.index.json", index_of({{"a", "1.sft"}, {"b", "2.sft"}})},
          {"1.sft", std::move(first)},
          {"2.sft", std::move(second)}};
}

TEST(Merge, TheIndexPicksAmongCopies) {
  const Catalog catalog = load_folder(two_shards(weights({"a", "b"}), weights({"a", "b"})));
  EXPECT_THAT(shown(catalog), ElementsAre("a in 1.sft", "b in 2.sft"));
  EXPECT_TRUE(catalog.findings.empty());
}

TEST(Merge, WhereTheIndexIsWrongTheFilesCount) {
  const Catalog catalog = load_folder(two_shards(weights({"c"}), weights({"b"})));
  EXPECT_THAT(shown(catalog), ElementsAre("c in 1.sft", "b in 2.sft"));
  EXPECT_THAT(findings_of(catalog),
              ElementsAre(HasSubstr("'c' is shown"), HasSubstr("lists tensor 'a'")));
}

TEST(Merge, CopiesThatNothingDecidesBetweenAreDamage) {
  const MemoryFile first = weights({"a", "x"});
  const MemoryFile second = weights({"b", "x"});
  for (const MemoryFiles& files :
       {two_shards(first, second),
        MemoryFiles{{"m-1-of-2.sft", first}, {"m-2-of-2.sft", second}}}) {
    EXPECT_TRUE(fails_with(EINVAL, {"'x' is also in"}, [&] { load_folder(files); }));
    EXPECT_EQ(load_folder(files, {.partial = true}).size(), 2);
  }
}

TEST(Merge, LooseFilesBecomeComponentsOnlyIfNamesClash) {
  EXPECT_THAT(shown(load_folder({{"x.sft", weights({"a"})}, {"y.sft", weights({"b"})}})),
              ElementsAre("a in x.sft", "b in y.sft"));
  EXPECT_THAT(shown(load_folder({{"x.sft", weights({"a"})}, {"y.sft", weights({"a"})}})),
              ElementsAre("x/a in x.sft", "y/a in y.sft"));
}

TEST(Merge, PartialLeavesOutADamagedShardAndItsStaleCopies) {
  const MemoryFiles files = two_shards(weights({"a", "b"}), {"not a model"});
  EXPECT_TRUE(fails_with(EINVAL, {"/m/2.sft"}, [&] { load_folder(files); }));
  const Catalog catalog = load_folder(files, {.partial = true});
  EXPECT_THAT(shown(catalog), ElementsAre("a in 1.sft"));
  EXPECT_THAT(findings_of(catalog, Severity::damage),
              ElementsAre(HasSubstr("/m/2.sft"), HasSubstr("'b' is left out")));
}

TEST(Merge, PartialDoesNotExcuseAFailedRead) {
  for (const int error : {EIO, EINVAL, ENOENT, ESTALE}) {
    MemoryFiles files = two_shards(weights({"a"}), weights({"b"}));
    files["2.sft"].read_error = error;
    EXPECT_TRUE(fails_with(error, {"cannot read /m/2.sft"},
                           [&] { load_folder(files, {.partial = true}); }));
  }
}

TEST(Merge, OnePrivateFileMakesTheModelPrivate) {
  const MemoryFiles all_public = two_shards(weights({"a"}), weights({"b"}));
  EXPECT_TRUE(load_folder(all_public).is_public());
  for (const auto& [name, file] : all_public) {
    MemoryFiles files = all_public;
    files[name].is_public = false;
    EXPECT_FALSE(load_folder(files).is_public()) << name;
  }
}

}  // namespace
}  // namespace stfs::test
