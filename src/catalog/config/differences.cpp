#include "catalog/config/differences.h"

#include "base/text.h"
#include "catalog/config/vocabulary.h"

namespace stfs {
namespace {

// These say how a model was saved or run, or they follow the tensors.
bool is_incidental(std::string_view key) {
  return key.starts_with('_') || key.ends_with("dtype") || key.ends_with("_version") ||
         key.find("drop") != key.npos ||
         is_one_of(key, {"architectures", "use_cache", "gradient_checkpointing", "vocab_size",
                         "quantization_config", "tie_word_embeddings", "label2id"});
}

void add_differences(json::Node a, json::Node b, std::vector<std::string>& keys, size_t depth = 0) {
  constexpr size_t most_named = 5, deepest = 4;
  const auto members = b.members();
  const std::map<std::string_view, json::Node> others(members.begin(), members.end());
  for (const auto& [key, value] : a.members()) {
    const auto found = others.find(key);
    if (found == others.end() || is_incidental(key) || keys.size() == most_named) continue;
    const json::Node other = found->second;
    if (value.is_object() && other.is_object() && key != "id2label" && depth < deepest) {
      add_differences(value, other, keys, depth + 1);
    } else if (value.number() ? value.number() != other.number() : value.text() != other.text()) {
      keys.emplace_back(key);
    }
  }
}

}  // namespace

void warn_of_other_settings(const Catalog& kept, const Catalog& other, Findings& findings) {
  const std::optional<json::Document> ours = shareable_config_of(kept, 0);
  const std::optional<json::Document> theirs = shareable_config_of(other, 0);
  std::vector<std::string> keys;
  if (ours && theirs) add_differences(ours->top(), theirs->top(), keys);
  if (keys.empty()) return;
  findings.warn("the configs of {} and {} differ in {}; an export has the former's", kept.path,
                other.path, quoted_list(keys, "and"));
}

}  // namespace stfs
