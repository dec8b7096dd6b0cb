#include "catalog/adapters/keys.h"

#include <filesystem>

#include "discover/file_name.h"

namespace stfs {
namespace adapters {
namespace {

constexpr auto prefixes = std::to_array<Prefix>({
    {"base_model.model.", Writer::peft, ""},
    {"unet.", Writer::diffusers, "unet"},
    {"transformer.", Writer::diffusers, "transformer"},
    {"text_encoder.", Writer::diffusers, "text_encoder"},
    {"text_encoder_2.", Writer::diffusers, "text_encoder_2"},
    {"lora_unet_", Writer::kohya, "unet transformer"},
    {"lora_te_", Writer::kohya, "text_encoder"},
    {"lora_te1_", Writer::kohya, "text_encoder"},
    {"lora_te2_", Writer::kohya, "text_encoder_2"},
    {"diffusion_model.", Writer::comfyui, "unet transformer"},
    {"", Writer::unknown, ""},
});

struct Ending {
  std::string_view text;
  Slot slot;
  PairForm form = PairForm::linear;
};

constexpr auto endings = std::to_array<Ending>({
    {".lora_A.weight", Slot::down},
    {".lora_B.weight", Slot::up},
    {".lora.down.weight", Slot::down},
    {".lora.up.weight", Slot::up},
    {".lora_linear_layer.down.weight", Slot::down},
    {".lora_linear_layer.up.weight", Slot::up},
    {".lora_down.weight", Slot::down},
    {".lora_up.weight", Slot::up},
    {".lora_embedding_A", Slot::down, PairForm::embedding},
    {".lora_embedding_B", Slot::up, PairForm::embedding},
    {".lora_a", Slot::down, PairForm::mlx},
    {".lora_b", Slot::up, PairForm::mlx},
    {".alpha", Slot::alpha},
    {".lora_B.bias", Slot::up_bias},
    {".lora_magnitude_vector", Slot::magnitudes},
    {".lora_magnitude_vector.weight", Slot::magnitudes},
    {".m", Slot::magnitudes},
    {".diff", Slot::weight_difference},
    {".diff_b", Slot::bias_difference},
    {".token_adapter.trainable_tokens_delta", Slot::tokens},
});

// A key that has one of these and none of the endings above is of a method that we do not merge.
constexpr auto signs_of_methods = std::to_array<std::string_view>(
    {".lora_", ".lora.", "_lora.", ".dora_", ".hada_", ".lokr_", ".oft_", ".ia3_"});

bool has_sign_of_a_method(std::string_view key) {
  return std::ranges::any_of(signs_of_methods,
                             [&](std::string_view sign) { return key.find(sign) != key.npos; });
}

// Takes `word` out wherever it stands between dots or at the end, and counts how often.
size_t drop_word(std::string& name, std::string_view word) {
  const std::string dotted = fmt::format(".{}.", word);
  size_t count = 0;
  name += '.';
  for (size_t at = 0; (at = name.find(dotted, at)) != name.npos; ++count)
    name.erase(at, dotted.size() - 1);
  name.pop_back();
  return count;
}

}  // namespace

Key parse_key(std::string_view key) {
  const auto starts_key = [&](const Prefix& each) { return key.starts_with(each.text); };
  const Prefix& prefix = *std::ranges::find_if(prefixes, starts_key);
  Key parsed{&prefix, std::string(key.substr(prefix.text.size())), Slot::whole};
  std::string& name = parsed.name;
  // A raw state dict still has the adapter's own name, and PEFT's wrappers.
  if (has_sign_of_a_method(key) || key.find(".modules_to_save.") != key.npos ||
      key.find(".token_adapter.") != key.npos) {
    drop_word(name, "default");
  }
  drop_word(name, "modules_to_save");
  const auto ending =
      std::ranges::find_if(endings, [&](const Ending& each) { return name.ends_with(each.text); });
  if (ending != endings.end()) {
    name.resize(name.size() - ending->text.size());
    parsed.slot = ending->slot;
    parsed.form = ending->form;
  } else if (has_sign_of_a_method(key)) {
    parsed.slot = Slot::foreign;
  }
  if (drop_word(name, "original_module") > 0) parsed.slot = Slot::original;
  drop_word(name, "token_adapter");
  parsed.wrappers = drop_word(name, "base_layer");
  return parsed;
}

}  // namespace adapters

// Some models have a few low-rank layers of their own, so a sign in one key is not enough.
std::set<const Source*> adapter_files(const Catalog& catalog) {
  struct Census {
    uint64_t keys = 0;
    uint64_t signs = 0;
    bool is_from_peft = false;
  };
  std::map<const Source*, Census> files;
  for (const Entry& entry : catalog.entries) {
    Census& census = files[&entry.home()];
    ++census.keys;
    if (!adapters::has_sign_of_a_method(entry.name())) continue;
    ++census.signs;
    census.is_from_peft |= entry.name().starts_with(adapters::prefixes[0].text);
  }
  std::set<const Source*> found;
  for (const auto& [source, census] : files) {
    if (census.is_from_peft || 3 * census.signs > census.keys ||
        std::filesystem::path(source->path()).stem() == adapter_stem) {
      found.insert(source);
    }
  }
  return found;
}

bool has_adapter(const Catalog& catalog) {
  return !adapter_files(catalog).empty();
}

bool is_adapter(const Catalog& catalog) {
  const std::set<const Source*> files = adapter_files(catalog);
  return !files.empty() && std::ranges::all_of(catalog.entries, [&](const Entry& entry) {
    return files.contains(&entry.home());
  });
}

}  // namespace stfs
