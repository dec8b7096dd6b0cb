#include "catalog/config/layer_settings.h"

#include <fmt/format.h>

#include "base/text.h"

namespace stfs {
namespace {

bool has_any(std::string_view key, std::initializer_list<std::string_view> parts) {
  return std::ranges::any_of(parts,
                             [&](std::string_view part) { return key.find(part) != key.npos; });
}

bool lists_layer_numbers(std::string_view key) {
  return is_one_of(
      key, {"mlp_only_layers", "cross_attention_layers", "moe_layers", "full_attn_idxs",
            "attn_layer_indices", "attn_layer_idx", "hybrid_layer_ids", "global_attn_indexes",
            "fullatt_block_indexes", "full_attention_layers"});
}

// Such a list may be as long as the stack by chance.
bool is_about_something_else(std::string_view key) {
  return key == "architectures" || key.starts_with("conv_") || key.starts_with("tdnn_") ||
         has_any(key, {"token", "_id", "image_", "patch_", "mrope", "axes_dim", "label", "keys_to",
                       "indices", "indexes", "out_features", "stage_names", "feature_layer"});
}

// A rule over the layers' numbers, such as "the first three" or "every fourth", that is in force.
bool is_rule_over_numbers(std::string_view key, json::Node value, json::Node section) {
  if (key == "attention_types") return !value.items().empty();
  if (key == "scale_attn_by_inverse_layer_idx") return value.boolean() == true;
  if (key == "hybrid_override_pattern") return !value.string().empty();
  if (!value.items().empty()) {
    const auto is_number = [](json::Node item) { return item.integer().has_value(); };
    return has_any(key, {"layer", "block", "out_ind", "indexes"}) &&
           std::ranges::all_of(value.items(), is_number);
  }
  const int64_t number = value.integer().value_or(0);
  const bool has_types = !section["layer_types"].items().empty();
  if (number == 0) return false;
  if (key == "max_window_layers")
    return !has_types && section["use_sliding_window"].boolean() == true;
  if (key == "no_rope_layer_interval") return section["no_rope_layers"].items().empty();
  if (has_any(key, {"sliding_window_pattern", "attention_interval", "attn_every_n"}))
    return !has_types && number != 1;
  if (key.ends_with("sparse_step") ||
      (has_any(key, {"layer"}) && has_any(key, {"freq", "step", "period", "interval"})))
    return number != 1;
  return is_one_of(key, {"first_k_dense_replace", "num_dense_layers", "n_dense_layers",
                         "num_kv_shared_layers"}) ||
         (has_any(key, {"layer"}) &&
          has_any(key, {"offset", "start", "end_", "first", "last", "_idx", "index", "every"}));
}

class SettingsRewriter {
 public:
  SettingsRewriter(const LayerStack& stack, const LayerOrigins& origins)
      : stack_(stack), origins_(origins) {
    for (size_t i = 0; i < origins.size(); ++i) is_renumbered_ |= origins[i] != i;
  }

  RewrittenSettings run(json::Node config, bool is_decoded) && {
    std::set<ConfigPath> done;
    for (const LayerStack::Count& count : stack_.counts) {
      // Layers past the count, such as DeepSeek's for further predictions, must stay at the end.
      const auto is_counted = [&](std::optional<uint64_t> origin) {
        return origin.value_or(0) < count.value;
      };
      const auto counted = static_cast<uint64_t>(std::ranges::count_if(origins_, is_counted));
      if (!std::ranges::is_partitioned(origins_, is_counted))
        block(count.key, "does not count the last layers that are stored, so those must stay last");
      const uint64_t counted_before = std::min(count.value, stack_.length());
      if (counted != counted_before)
        set(count.section.path_of(count.key),
            std::to_string(count.value - counted_before + counted));
      const uint64_t further = origins_.size() - counted;
      constexpr std::string_view further_key = "num_nextn_predict_layers";
      if (count.section.node[further_key].has_value() &&
          further != stack_.length() - counted_before)
        set(count.section.path_of(further_key), std::to_string(further));
      if (done.insert(count.section.path).second) rewrite_section(count, counted);
    }
    if (!is_decoded && is_renumbered_) look_for_names(config, "");
    return std::move(result_);
  }

 private:
  void rewrite_section(const LayerStack::Count& count, uint64_t counted) {
    const ConfigSection& section = count.section;
    for (const auto& [key, value] : section.node.members()) {
      if (is_layer_count(key) || !may_describe(section.path_of(key), stack_.prefix)) continue;
      const std::vector<json::Node> items = value.items();
      if (lists_layer_numbers(key) && !items.empty()) {
        rewrite_numbers(section.path_of(key), items);
      } else if ((items.size() == count.value || items.size() == stack_.length()) &&
                 !is_about_something_else(key) && key != "attention_types") {
        rewrite_entries(section.path_of(key), items,
                        items.size() == count.value ? counted : origins_.size());
      } else if (is_rule_over_numbers(key, value, section.node) &&
                 (is_renumbered_ ||
                  has_any(key, {"shared", "attention_types", "override", "last"}) ||
                  !items.empty())) {
        block(key, "refers to the layers by their numbers");
      }
    }
  }

  void rewrite_entries(ConfigPath path, std::span<const json::Node> items, uint64_t length) {
    std::vector<std::string> texts;
    for (const std::optional<uint64_t>& origin : std::span(origins_).first(length)) {
      const auto is_like_first = [&](json::Node item) { return item.text() == items[0].text(); };
      if (origin.value_or(items.size()) >= items.size() &&
          !std::ranges::all_of(items, is_like_first))
        return block(path.back(), "has no entry for a layer that is added");
      texts.push_back(items[std::min(origin.value_or(0), items.size() - 1)].text());
    }
    if (!std::ranges::equal(texts, items, {}, {}, &json::Node::text))
      set(std::move(path), fmt::format("[{}]", fmt::join(texts, ", ")));
  }

  void rewrite_numbers(ConfigPath path, std::span<const json::Node> items) {
    std::set<std::optional<uint64_t>> listed;
    for (const json::Node& item : items) listed.insert(item.integer().value_or(-1));
    std::vector<size_t> numbers;
    for (size_t i = 0; i < origins_.size(); ++i) {
      if (listed.contains(origins_[i])) numbers.push_back(i);
    }
    set(std::move(path), fmt::format("[{}]", fmt::join(numbers, ", ")));
  }

  // Such as the modules that a quantisation leaves out.
  void look_for_names(json::Node node, std::string_view top_key) {
    const std::string word = fmt::format("{}.", after_last('.', stack_.prefix));
    const auto names_a_layer = [&](std::string_view text) {
      const size_t at = text.find(word);
      return at != text.npos && at + word.size() < text.size() && is_digit(text[at + word.size()]);
    };
    if (names_a_layer(node.string())) block(top_key, "names a layer, in " + quote(node.string()));
    for (const json::Node& item : node.items()) look_for_names(item, top_key);
    for (const auto& [key, value] : node.members()) {
      if (key == "_name_or_path") continue;
      if (names_a_layer(key)) block(top_key, "names a layer, in " + quote(key));
      look_for_names(value, top_key.empty() ? key : top_key);
    }
  }

  void set(ConfigPath path, std::string value) {
    result_.values.emplace_back(std::move(path), std::move(value));
  }

  void block(std::string_view key, std::string_view why) {
    if (result_.obstacle.empty()) result_.obstacle = fmt::format("{} {}", quote(key), why);
  }

  const LayerStack& stack_;
  const LayerOrigins& origins_;
  bool is_renumbered_ = false;  // Otherwise layers were only cut from the end.
  RewrittenSettings result_;
};

}  // namespace

RewrittenSettings rewrite_layer_settings(const LayerStack& stack, const LayerOrigins& origins,
                                         json::Node config, bool is_decoded) {
  return SettingsRewriter(stack, origins).run(config, is_decoded);
}

}  // namespace stfs
