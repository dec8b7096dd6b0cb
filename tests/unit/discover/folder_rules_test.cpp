#include <gmock/gmock.h>

#include "support/failure.h"
#include "support/memory_models.h"

namespace stfs::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

TEST(FolderRules, SafetensorsWinsOverPyTorch) {
  const Catalog catalog =
      load_folder({{"pytorch_model.bin", file_b}, {"model.safetensors", file_a}});
  EXPECT_THAT(shown(catalog), ElementsAre("a in model.safetensors"));
  EXPECT_THAT(catalog.findings, IsEmpty());
}

TEST(FolderRules, APlainFileWinsUnlessAVariantIsAskedFor) {
  const MemoryFiles files{
      {"m.safetensors", file_a}, {"m.fp16.safetensors", file_a}, {"n.ema.sft", file_b}};
  EXPECT_THAT(shown(load_folder(files)), ElementsAre("a in m.safetensors", "b in n.ema.sft"));
  EXPECT_THAT(shown(load_folder(files, {.variant = "fp16"})),
              ElementsAre("a in m.fp16.safetensors", "b in n.ema.sft"));
  EXPECT_THAT(findings_of(load_folder(files, {.variant = "q8"})),
              ElementsAre(HasSubstr("no weights of the variant 'q8'")));
}

TEST(FolderRules, AnIndexDecidesWhichFilesCount) {
  const Catalog catalog =
      load_folder({{"model.safetensors.index.json", index_of({{"a", "x/1.sft"}})},
                   {"x/1.sft", file_a},
                   {"old.safetensors", file_b}});
  EXPECT_THAT(shown(catalog), ElementsAre("a in x/1.sft"));
  EXPECT_THAT(findings_of(catalog, Severity::unused_file),
              ElementsAre(HasSubstr("/m/old.safetensors is left out")));
}

TEST(FolderRules, AnIndexWithoutItsFilesGivesWay) {
  const Catalog catalog =
      load_folder({{"model.safetensors.index.json", index_of({{"a", "gone.sft"}})},
                   {"pytorch_model.bin", file_a}});
  EXPECT_THAT(shown(catalog), ElementsAre("a in pytorch_model.bin"));
  EXPECT_THAT(findings_of(catalog), ElementsAre(HasSubstr("is ignored")));
}

TEST(FolderRules, APipelineIsItsSubfolders) {
  const Catalog catalog = load_folder({{"model_index.json", {"{}"}},
                                       {"all.safetensors", file_a},
                                       {"vae10/m.sft", file_b},
                                       {"vae2/m.sft", file_a},
                                       {".hidden/m.sft", file_a}});
  EXPECT_THAT(shown(catalog), ElementsAre("vae2/a in vae2/m.sft", "vae10/b in vae10/m.sft"));
  EXPECT_THAT(findings_of(catalog, Severity::unused_file),
              ElementsAre(HasSubstr("/m/all.safetensors is left out")));
}

TEST(FolderRules, OnlyListedModulesJoinTheTop) {
  const Catalog catalog = load_folder({{"modules.json", {R"([{"path":""},{"path":"2_Dense"}])"}},
                                       {"model.safetensors", file_a},
                                       {"2_Dense/model.safetensors", file_b},
                                       {"other/model.safetensors", file_b}});
  EXPECT_THAT(shown(catalog),
              ElementsAre("a in model.safetensors", "2_Dense/b in 2_Dense/model.safetensors"));
  EXPECT_THAT(findings_of(catalog, Severity::unused_file), ElementsAre(HasSubstr("other")));
}

TEST(FolderRules, AGapInTheNumberingIsDamage) {
  const MemoryFiles files{{"m-1-of-3.sft", file_a}, {"m-3-of-3.sft", file_b}};
  EXPECT_TRUE(fails_with(EINVAL, {"/m/m-2-of-3.sft is missing"}, [&] { load_folder(files); }));
  const Catalog catalog = load_folder(files, {.partial = true});
  EXPECT_EQ(catalog.size(), 2);
  EXPECT_THAT(findings_of(catalog, Severity::damage), ElementsAre(HasSubstr("m-2-of-3.sft")));
}

TEST(FolderRules, AFolderWithoutWeightsIsRefused) {
  EXPECT_TRUE(fails_with(ENOENT, {"/m holds no weights"}, [] {
    load_folder({{"optimizer.pt", file_a}, {"config.json", {"{}"}}});
  }));
}

TEST(FolderRules, AnIndexMayHaveBeenWrittenOnWindows) {
  const auto load = [](const std::string& spelling, const std::string& file) {
    return shown(load_folder({{"m.sft.index.json", index_of({{"a", spelling}})}, {file, file_a}}));
  };
  EXPECT_THAT(load(R"(.\\x\\1.dat)", "x/1.dat"), ElementsAre("a in x/1.dat"));
  EXPECT_THAT(load(R"(x\\1.dat)", R"(x\1.dat)"), ElementsAre(R"(a in x\1.dat)"));
  for (const std::string outside : {R"(..\\1.dat)", R"(C:\\1.dat)", R"(\\1.dat)"}) {
    EXPECT_TRUE(fails_with(EINVAL, {"should be relative"}, [&] { load(outside, "1.dat"); }))
        << outside;
  }
}

TEST(FolderRules, ASyntaxErrorInAnIndexGivesItsPlace) {
  EXPECT_TRUE(fails_with(EINVAL, {"/m/m.sft.index.json", "line 3, column 3"}, [] {
    load_folder({{"m.sft.index.json", {"\uFEFF{\"weight_map\": {\r\n  \"a\": \"x\",\r\n  }}"}}});
  }));
}

}  // namespace
}  // namespace stfs::test
