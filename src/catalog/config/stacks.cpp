#include "catalog/config/stacks.h"

#include "base/text.h"

namespace stfs {
namespace {

// The parts that a model of several may have.
enum Tower : unsigned { encoder = 1, decoder = 2, vision = 4, audio = 8, text = 16, single = 32 };

unsigned towers_in(std::string_view name) {
  constexpr auto words = std::to_array<std::pair<std::string_view, Tower>>({{"encoder", encoder},
                                                                            {"decoder", decoder},
                                                                            {"vision", vision},
                                                                            {"visual", vision},
                                                                            {"image", vision},
                                                                            {"audio", audio},
                                                                            {"speech", audio},
                                                                            {"text", text},
                                                                            {"language", text},
                                                                            {"llm", text},
                                                                            {"single", single}});
  unsigned towers = 0;
  for (const auto& [word, tower] : words) towers |= name.find(word) != name.npos ? tower : 0U;
  return towers;
}

unsigned towers_in(const ConfigPath& keys) {
  unsigned towers = 0;
  for (const std::string& key : keys) towers |= towers_in(key);
  return towers;
}

// Nothing if the count cannot be this stack's. Otherwise, the greater the better.
auto fit_of(const LayerStack::Count& count, const LayerStack& stack) {
  const ConfigPath keys = count.section.path_of(count.key);
  const unsigned other_towers = towers_in(stack.prefix) & ~towers_in(keys);
  const uint64_t further = count.section.node["num_nextn_predict_layers"].integer().value_or(0);
  const bool is_exact = stack.length() == count.value || stack.length() == count.value + further;
  // ALBERT runs each stored layer many times.
  const bool is_shared = stack.length() == 1 || stack.prefix.ends_with("groups");
  const bool is_foreign = (other_towers & (vision | audio)) != 0;
  const auto fit =
      std::tuple(!is_foreign, is_exact, (other_towers & (decoder | single)) == 0, stack.tensors);
  const bool may_fit =
      may_describe(keys, stack.prefix) && (is_exact || (!is_shared && !is_foreign));
  return may_fit ? std::optional(fit) : std::nullopt;
}

}  // namespace

ConfigPath ConfigSection::path_of(std::string_view key) const {
  ConfigPath longer = path;
  longer.emplace_back(key);
  return longer;
}

std::vector<ConfigSection> sections_of(json::Node config) {
  constexpr size_t deepest = 4;
  std::vector<ConfigSection> sections{ConfigSection{{}, config}};
  for (size_t i = 0; i < sections.size() && sections[i].path.size() < deepest; ++i) {
    for (const auto& [key, value] : sections[i].node.members()) {
      const bool is_config = key.ends_with("config") || is_one_of(key, {"encoder", "decoder"});
      if (value.is_object() && is_config && key != "quantization_config")
        sections.push_back({sections[i].path_of(key), value});
    }
  }
  return sections;
}

// A language model seldom says so in its names.
bool may_describe(const ConfigPath& keys, std::string_view name) {
  unsigned own = towers_in(name);
  if ((own & (vision | audio)) == 0) own |= text;
  return (towers_in(keys) & ~own) == 0;
}

bool is_layer_count(std::string_view key) {
  return is_one_of(
      key, {"num_hidden_layers", "n_layer", "n_layers", "num_layers", "depth", "encoder_layers",
            "decoder_layers", "num_encoder_layers", "num_decoder_layers", "num_single_layers"});
}

std::vector<LayerStack> stacks_of(std::span<const Entry> entries, uint16_t component,
                                  json::Node config) {
  std::map<std::string_view, LayerStack> by_prefix;
  for (const Entry& entry : entries) {
    const auto layer = entry.component() == component ? layer_of_name(entry.name()) : std::nullopt;
    if (!layer) continue;
    LayerStack& stack = by_prefix[layer->stack];
    stack.numbers.insert(layer->number);
    stack.forms[layer->number] += std::hash<std::string_view>()(layer->rest);
    ++stack.tensors;
  }
  std::vector<LayerStack> stacks;
  for (auto& [prefix, stack] : by_prefix) stacks.emplace_back(std::move(stack)).prefix = prefix;

  const auto assign = [&](LayerStack::Count count) {
    const auto best =
        std::ranges::max_element(stacks, {}, [&](const LayerStack& s) { return fit_of(count, s); });
    if (best == stacks.end() || !fit_of(count, *best)) return;
    // A count that fits only loosely must not land on a small stack, such as a head's two layers.
    const auto is_larger = [&](const LayerStack& other) { return other.tensors > best->tensors; };
    const bool is_named = (towers_in(count.section.path_of(count.key)) & ~text) != 0;
    if (std::get<1>(*fit_of(count, *best)) || is_named ||
        std::ranges::none_of(stacks, [&](const LayerStack& other) {
          return is_larger(other) && (towers_in(other.prefix) & (vision | audio | decoder)) == 0;
        }))
      best->counts.push_back(std::move(count));
  };
  for (const ConfigSection& section : sections_of(config)) {
    for (const auto& [key, node] : section.node.members()) {
      if (key == "layers_block_type" && !section.node["num_hidden_layers"].has_value() &&
          !node.items().empty())
        assign({section, std::string(key), node.items().size(), false, true});
      const int64_t value = is_layer_count(key) ? node.integer().value_or(0) : 0;
      if (value <= 0) continue;
      assign({section, std::string(key), static_cast<uint64_t>(value)});
      if (key == "num_layers" && section.node["is_encoder_decoder"].boolean() == true &&
          !section.node["num_decoder_layers"].has_value())
        assign({section, "num_decoder_layers", static_cast<uint64_t>(value), true});
    }
  }
  return stacks;
}

}  // namespace stfs
