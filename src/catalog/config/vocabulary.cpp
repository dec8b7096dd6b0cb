#include "catalog/config/vocabulary.h"

#include "base/text.h"
#include "io/config.h"

namespace stfs {

bool is_token_embedding(const Entry& entry, std::optional<int64_t> vocabulary) {
  constexpr std::string_view ending = ".weight";
  const std::string_view name = entry.name();
  if (entry.shape().size() != 2 || !name.ends_with(ending) || layer_of_name(name)) return false;
  const std::string_view word = after_last('.', name.substr(0, name.size() - ending.size()));
  if (is_one_of(word,
                {"embed_tokens", "wte", "word_embeddings", "embed_in", "shared", "tok_embeddings"}))
    return true;
  return vocabulary && std::cmp_equal(entry.shape()[0], *vocabulary) &&
         word.find("emb") != word.npos && word.find("pos") == word.npos && word != "embed_out";
}

std::string_view head_name_for(std::string_view embedding, json::Node config) {
  const std::string_view type = config["model_type"].string();
  if (type == "whisper") return "proj_out.weight";
  if (type == "biogpt") return "output_projection.weight";
  if (embedding.ends_with("embed_in.weight")) return "embed_out.weight";
  return embedding.starts_with("language_model.") ? "language_model.lm_head.weight"
                                                  : "lm_head.weight";
}

bool is_head_name(std::string_view name) {
  constexpr std::array endings{"lm_head.weight",           "lm_head.decoder.weight",
                               "embed_out.weight",         "proj_out.weight",
                               "output_projection.weight", "predictions.decoder.weight",
                               "vocab_projector.weight"};
  return std::ranges::any_of(endings, [&](const char* ending) { return name.ends_with(ending); }) &&
         !layer_of_name(name);
}

std::optional<bool> tie_flag_of(json::Node config) {
  const std::optional<bool> outer = config["tie_word_embeddings"].boolean();
  const std::optional<bool> inner = config["text_config"]["tie_word_embeddings"].boolean();
  return outer && inner ? *outer || *inner : outer ? outer : inner;
}

std::vector<uint32_t> embeddings_of(std::span<const Entry> entries, uint16_t component,
                                    json::Node config) {
  const json::Node size = config["text_config"]["vocab_size"].or_else(config["vocab_size"]);
  std::vector<uint32_t> found;
  for (const auto vocabulary : {std::optional<int64_t>(), size.integer()}) {
    for (uint32_t i = 0; i < entries.size(); ++i) {
      if (entries[i].component() == component && is_token_embedding(entries[i], vocabulary))
        found.push_back(i);
    }
    if (!found.empty()) break;
  }
  return found;
}

std::vector<ConfigSection> vocabulary_sections(const Entry& embedding, json::Node config) {
  std::vector<ConfigSection> sections = sections_of(config);
  std::erase_if(sections, [&](const ConfigSection& section) {
    return !section.node["vocab_size"].integer() || !may_describe(section.path, embedding.name());
  });
  // An encoder inside a decoder's tower, or the reverse, goes by its first word.
  std::erase_if(sections, [&](const ConfigSection& section) {
    const std::string_view first = embedding.name().substr(0, embedding.name().find('.'));
    return !section.path.empty() && is_one_of(section.path[0], {"encoder", "decoder"}) &&
           is_one_of(first, {"encoder", "decoder"}) && section.path[0] != first;
  });
  const auto distance = [&](const ConfigSection& section) {
    const uint64_t size = section.node["vocab_size"].integer().value_or(0);
    return std::max(size, embedding.shape()[0]) - std::min(size, embedding.shape()[0]);
  };
  if (sections.empty()) return sections;
  const uint64_t nearest = distance(std::ranges::min(sections, {}, distance));
  std::erase_if(sections,
                [&](const ConfigSection& section) { return distance(section) != nearest; });
  return sections;
}

std::optional<json::Document> shareable_config_of(const Catalog& catalog, uint16_t component) {
  const Folder& folder = *catalog.components[component].folder;
  if (!catalog.folder || catalog.components[component].needs_no_config ||
      folder.kind_of("config.json") != Folder::Kind::file)
    return std::nullopt;
  try {
    const SourcePtr config = folder.open_if_shareable("config.json", catalog.sources());
    return config ? std::optional(read_config(*config)) : std::nullopt;
  } catch (const Unavailable&) {
    throw;
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace stfs
