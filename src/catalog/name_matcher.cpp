#include "catalog/name_matcher.h"

#include <algorithm>
#include <array>
#include <set>

namespace stfs {
namespace {

// Either side may have one of these where the other has none.
constexpr auto optional_prefixes = std::to_array<std::string_view>(
    {"model.", "transformer.", "bert.", "roberta.", "distilbert.", "deberta.", "electra.",
     "albert.", "mpnet.", "esm.", "gpt_neox.", "text_model.", "diffusion_model.",
     "model.diffusion_model."});

struct Renaming {
  std::string_view in_memory;
  std::string_view stored;
  bool is_at_start = true;
};

// Each row also applies to what the rows above it give.
constexpr auto renamings = std::to_array<Renaming>({
    {"model.language_model.", "language_model.model."},  // LLaVA
    {"model.language_model.", "model."},                 // Qwen2-VL
    {"lm_head.", "language_model.lm_head."},
    {"lm_head.", "embed_out."},  // GPT-NeoX
    {"model.vision_tower.", "vision_tower.vision_model."},
    {".mlp.", ".block_sparse_moe.", false},            // Mixtral
    {".LayerNorm.weight", ".LayerNorm.gamma", false},  // The first BERTs
    {".LayerNorm.bias", ".LayerNorm.beta", false},
});

}  // namespace

std::string NameMatcher::spelled(std::string_view name) const {
  std::string text(name);
  if (separators_ == Separators::underscores) std::ranges::replace(text, '.', '_');
  return text;
}

void NameMatcher::add(std::string_view name, uint32_t number) {
  numbers_.emplace(spelled(name), number);
}

std::vector<std::string> NameMatcher::renamings_of(const std::string& name) const {
  std::vector<std::string> names{name};
  for (const Renaming& row : renamings) {
    const std::string from = spelled(row.in_memory);
    for (size_t i = 0, count = names.size(); i < count; ++i) {
      const size_t at = names[i].find(from);
      if (at == 0 || (at != std::string::npos && !row.is_at_start))
        names.push_back(std::string(names[i]).replace(at, from.size(), spelled(row.stored)));
    }
  }
  return names;
}

std::vector<uint32_t> NameMatcher::find(std::string_view name) const {
  std::set<uint32_t> found;
  const auto look_up = [&](const std::string& spelling) {
    for (auto [match, end] = numbers_.equal_range(spelling); match != end; ++match)
      found.insert(match->second);
  };
  const std::string exact = spelled(name);
  look_up(exact);
  if (!found.empty()) return {found.begin(), found.end()};
  for (const std::string& renamed : renamings_of(exact)) {
    look_up(renamed);
    for (const std::string_view optional : optional_prefixes) {
      const std::string prefix = spelled(optional);
      look_up(prefix + renamed);
      if (renamed.starts_with(prefix)) look_up(renamed.substr(prefix.size()));
    }
  }
  return {found.begin(), found.end()};
}

}  // namespace stfs
