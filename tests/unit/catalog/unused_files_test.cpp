#include <gmock/gmock.h>

#include "support/failure.h"
#include "support/memory_models.h"

namespace stfs::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

const MemoryFile foreign{"\x1B\x01\x02 a vocabulary"};

Strings unused_beside(const std::string& chosen, const Strings& others) {
  MemoryFiles files{{chosen, file_a}};
  for (const std::string& name : others) files[name] = file_b;
  const Catalog catalog = load_folder(files);
  EXPECT_EQ(catalog.size(), 1) << chosen;
  return findings_of(catalog, Severity::unused_file);
}

TEST(UnusedFiles, EachIsNamedWithHowToMountIt) {
  for (const auto& [chosen, other] : {std::pair{"adapter_model.safetensors", "projector.bin"},
                                      {"pytorch_model.bin", "head.pt"},
                                      {"pytorch_model.bin", "model.pt"},
                                      {"model.safetensors", "vae.PTH"},
                                      {"model.safetensors", "best.pth.tar"},
                                      {"value_head.safetensors", "pytorch_model.bin"},
                                      {"model.safetensors", "a/b/c/model.safetensors"},
                                      {"unet/model.safetensors", "unet/old/model.safetensors"}}) {
    EXPECT_THAT(
        unused_beside(chosen, {other}),
        ElementsAre(HasSubstr(fmt::format("/m/{} is left out; mount it by its own path", other))));
  }
  EXPECT_THAT(unused_beside("model.safetensors", {"q4.onnx"}),
              ElementsAre(HasSubstr("ONNX files cannot")));
  EXPECT_THAT(unused_beside("model.safetensors", {"head.pkl", "x.ckpt.data-00000-of-00002"}),
              ElementsAre(HasSubstr("if torch.save wrote it"), HasSubstr("TensorFlow")));
  EXPECT_THAT(unused_beside("head.sft", {"x-1-of-1.bin", "x.bin.index.json"}),
              ElementsAre(HasSubstr("mount its index, x.bin.index.json")));
}

TEST(UnusedFiles, TwinsAndATrainersStateAreNot) {
  EXPECT_THAT(
      unused_beside("model.safetensors",
                    {"pytorch_model.bin", "pytorch_model-1-of-2.bin", "model.fp16.safetensors",
                     "tf_model.h5", "flax_model.msgpack", "model.onnx", "optimizer.pt",
                     "random_states_0.pkl", "step/rng_state_0.pth", ".git/x.bin"}),
      IsEmpty());
}

TEST(UnusedFiles, AFileFarLargerThanTheChosenIsNoTwin) {
  const Catalog catalog = load_folder({{"model.safetensors", file_a},
                                       {"vae.safetensors", weights({std::string(MiB, 'v')})},
                                       {"pytorch_model.bin", {std::string(2 * MiB, 'x')}}});
  EXPECT_THAT(findings_of(catalog, Severity::unused_file),
              ElementsAre(HasSubstr("pytorch_model.bin")));
}

TEST(UnusedFiles, PastTenTheirFoldersAreCounted) {
  Strings others{"z/last.pt"};
  for (int i = 0; i < 13; ++i) others.push_back(fmt::format("x/{}.pt", i));
  const Strings texts = unused_beside("model.safetensors", others);
  ASSERT_EQ(texts.size(), 12);
  EXPECT_THAT(texts[9], HasSubstr("/m/x/9.pt"));
  EXPECT_THAT(texts[10], HasSubstr("/m/x holds 3 more"));
  EXPECT_THAT(texts[11], HasSubstr("/m/z holds 1 more"));
}

TEST(UnusedFiles, ASearchThatStopsSaysSo) {
  Strings folders, names;
  for (int i = 0; i < 2001; ++i) folders.push_back(fmt::format("{}/note", i));
  for (int i = 0; i < 20'001; ++i) names.push_back(fmt::format("data/{}", i));
  for (Strings& many : {std::ref(folders), std::ref(names)}) {
    EXPECT_THAT(unused_beside("model.safetensors", many), ElementsAre(HasSubstr("stopped")));
    many.pop_back();
    EXPECT_THAT(unused_beside("model.safetensors", many), IsEmpty());
  }
}

TEST(UnusedFiles, NamesAtAnyDepthOfAPrivateFolderAreNotShared) {
  const Catalog catalog =
      load_folder({{"m.sft", file_a}, {"open/x.pt", file_b}, {"private/plans/y.pt", file_b}});
  EXPECT_THAT(findings_of(catalog, Severity::unused_file),
              ElementsAre(HasSubstr("x.pt"), HasSubstr("y.pt")));
  Strings shared;
  for (const Finding* finding : shareable_findings(catalog.findings))
    shared.push_back(finding->text);
  EXPECT_THAT(shared, ElementsAre(HasSubstr("x.pt"),
                                  AllOf(HasSubstr("left out"), Not(HasSubstr("plans")))));
}

TEST(UnusedFiles, AForeignFileBesideWeightsIsLeftOut) {
  for (const auto& [model, other] : {std::pair{"weights.pt", "tokenizer.bin"},
                                     {"unet/m.sft", "tokenizer/vocabulary.bin"},
                                     {"unet/m.sft", "tokenizer.bin"}}) {
    const Catalog catalog = load_folder({{model, file_a}, {other, foreign}});
    EXPECT_EQ(catalog.size(), 1);
    EXPECT_THAT(
        findings_of(catalog, Severity::unused_file),
        ElementsAre(fmt::format(
            "/m/{} is left out, as it is not a safetensors or PyTorch file, nor GGUF", other)));
  }
}

TEST(UnusedFiles, AFileThatMustBeWeightsIsNeverTakenForForeign) {
  for (const MemoryFiles& files : {MemoryFiles{{"bad.bin", foreign}},
                                   {{"m.sft", file_a}, {"bad.safetensors", foreign}},
                                   {{"m.bin", file_a}, {"bad-1-of-1.bin", foreign}},
                                   {{"m.pt", file_a}, {"bad_model.bin", foreign}},
                                   {{"m.pt", file_a}, {"bad.bin", {std::string(100, '\0')}}},
                                   {{"m.pt", file_a}, {"bad.bin", {"version https://git-lfs"}}}}) {
    EXPECT_TRUE(fails_with(EINVAL, {"/m/bad"}, [&] { load_folder(files); }))
        << files.begin()->first;
  }
}

TEST(UnusedFiles, OneModelTwiceGetsAWarning) {
  EXPECT_THAT(findings_of(load_folder(
                  {{"consolidated.safetensors", file_a}, {"model.safetensors", file_b}})),
              ElementsAre(HasSubstr("one model twice")));
}

TEST(UnusedFiles, PiecesWithoutMetadataAreRefusedByName) {
  for (const std::string folder : {"", "iter_10/"}) {
    EXPECT_TRUE(fails_with(EINVAL, {"__0_0.distcp", ".metadata"}, [&] {
      load_folder({{folder + "common.pt", file_a}, {folder + "__0_0.distcp", file_b}});
    }));
  }
  EXPECT_THAT(unused_beside("model.safetensors", {"optimizer_0/__0_0.distcp"}),
              ElementsAre(HasSubstr("distcp")));
}

TEST(UnusedFiles, ARefusalPointsToWeightsFurtherDown) {
  EXPECT_TRUE(fails_with(ENOENT, {"such as /m/a/b/m.sft"}, [] {
    load_folder({{"a/b/m.sft", file_a}});
  }));
}

}  // namespace
}  // namespace stfs::test
