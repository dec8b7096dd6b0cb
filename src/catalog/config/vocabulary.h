// Which tensors have a row for each token, by their usual names, and what a config says of them.
#pragma once

#include "catalog/config/stacks.h"

namespace stfs {

// By its usual name; or else, if `vocabulary` is given, by having a row for each token.
bool is_token_embedding(const Entry& entry, std::optional<int64_t> vocabulary = std::nullopt);

// The name under which transformers looks for the head of this embedding.
std::string_view head_name_for(std::string_view embedding, json::Node config);
bool is_head_name(std::string_view name);

// tie_word_embeddings. A model of several parts may give it twice, and transformers has followed
// either.
std::optional<bool> tie_flag_of(json::Node config);

// The positions of a component's token embeddings.
std::vector<uint32_t> embeddings_of(std::span<const Entry> entries, uint16_t component,
                                    json::Node config);

// The sections whose vocab_size is about this embedding.
std::vector<ConfigSection> vocabulary_sections(const Entry& embedding, json::Node config);

// The config.json that an export of the component would have. Nothing if there is none, or it is
// not JSON: no loader would read that. Looking does not make the model private.
std::optional<json::Document> shareable_config_of(const Catalog& catalog, uint16_t component);

}  // namespace stfs
