#include "catalog/quantised/stored_weights.h"

#include <set>

#include "base/text.h"
#include "catalog/quantised/helper_names.h"

namespace stfs::quantised {
namespace {

// More tensors than this under one prefix are a collection, where only like names belong together.
constexpr size_t largest_module = 64;

// Some writers keep a layer's scale under the layer's own name, in a file of scales. The file of
// codes may have a further prefix, such as "module.".
const Entry* scale_under_bare_name(Layers& layers, const Layer& layer) {
  const std::string name(layer.name());
  if (name.empty()) return nullptr;
  for (const std::string& each : {name, name + "_scale", name.substr(name.find('.') + 1)}) {
    const Entry* found = layers.find_tensor(each);
    if (found != nullptr && is_conversion_target(found->dtype())) return found;
  }
  return nullptr;
}

bool may_be_helper(const Layer::Member& member) {
  return !is_plain_parameter(member.name) && !member.name.ends_with("_bias") &&
         !is_for_whole_model(member.name) &&
         (is_weights_helper(member.name) || !may_be_codes(*member.item));
}

// Those of the same layer, with the ones that only quantised arithmetic needs.
std::vector<Layer::Member> neighbours_of(const Layer& layer, std::string_view leaf) {
  std::vector<Layer::Member> found;
  const auto add = [&](std::span<const Layer::Member> members, bool only_scales) {
    for (const Layer::Member& member : members.first(std::min(members.size(), largest_module))) {
      if (member.name != leaf && may_be_helper(member) &&
          (!only_scales || is_like_scale(member.name))) {
        found.push_back(member);
      }
    }
  };
  const bool is_module = layer.members().size() <= largest_module;
  const std::string stem(stem_of(leaf));
  if (is_module && is_layers_own_weight(leaf)) {
    add(layer.members(), false);
  } else if (stem != leaf) {
    add(layer.ledger().starting_with(stem), false);
  } else {
    for (const char divider : {'_', '.'}) add(layer.ledger().starting_with(stem + divider), false);
    if (found.empty() && is_module) add(layer.members(), true);
  }
  return found;
}

void mark_component(Catalog& catalog, size_t component, std::vector<StoredWeight>& weights) {
  const std::span<const Entry> entries = entries_of(catalog.entries, component);
  if (!may_be_quantised(catalog, catalog.components[component], entries)) return;
  std::set<std::pair<const Source*, std::string_view>> torch_tensors;
  for (const WeightFile& file : catalog.files_of(catalog.components[component])) {
    for (const TorchQuantisation& each : file.quantisations)
      torch_tensors.emplace(file.source.get(), each.name);
  }
  const auto mark = [&](const Entry* entry, Role role) -> uint32_t {
    const auto position = static_cast<uint32_t>(entry - catalog.entries.data());
    catalog.entries[position].set_role(role);
    return position;
  };

  const size_t weights_before = weights.size();
  Layers layers(entries);
  for (const Layer& layer : layers.all()) {
    for (const auto& [leaf, entry, is_claimed] : layer.members()) {
      if (torch_tensors.contains({&entry->source(), entry->name()})) {
        weights.push_back({mark(entry, Role::codes)});
      } else if (holds_codes(layers, layer, leaf)) {
        StoredWeight& weight = weights.emplace_back(1, mark(entry, Role::codes));
        for (const Entry* helper : helpers_of(layers, layer, leaf))
          weight.push_back(mark(helper, Role::helper));
      }
    }
  }
  if (weights.size() == weights_before) return;
  for (const Layer& layer : layers.all()) {
    const bool has_codes = std::ranges::any_of(
        layer.members(), [](const auto& member) { return member.item->role() == Role::codes; });
    for (const auto& [leaf, entry, is_claimed] : layer.members()) {
      if (is_for_whole_model(leaf) || is_only_for_weights(leaf) ||
          (has_codes && is_for_activations(leaf))) {
        mark(entry, Role::helper);
      }
    }
  }
}

}  // namespace

bool holds_codes(Layers& layers, const Layer& layer, std::string_view leaf) {
  const Entry& entry = *layer.find(leaf);
  if (is_block_type(entry.dtype())) return false;  // Blocks hold their own scales.
  if (is_one_of(leaf, {"qweight", "weight_packed"}) || has_bitsandbytes_helpers(layer, leaf))
    return true;
  if (!may_be_codes(entry) || is_weights_helper(leaf)) return false;
  return !foreign_writer_of(leaf).empty() || is_like_mxfp4(leaf, entry) ||
         std::ranges::any_of(neighbours_of(layer, leaf), is_like_scale, &Layer::Member::name) ||
         (leaf == "weight" && scale_under_bare_name(layers, layer) != nullptr);
}

std::vector<const Entry*> helpers_of(Layers& layers, const Layer& layer, std::string_view leaf) {
  std::vector<const Entry*> helpers;
  for (const Layer::Member& member : neighbours_of(layer, leaf)) {
    if (!is_for_activations(member.name)) helpers.push_back(member.item);
  }
  const Layer* activation = leaf == "qweight" ? scaled_activation_before(layers, layer) : nullptr;
  if (activation != nullptr) helpers.push_back(activation->find("scales"));
  if (helpers.empty() && leaf == "weight") {
    if (const Entry* scale = scale_under_bare_name(layers, layer)) helpers.push_back(scale);
  }
  return helpers;
}

bool has_bitsandbytes_helpers(const Layer& layer, std::string_view leaf) {
  return std::ranges::any_of(layer.ledger().starting_with(leaf), [&](const Layer::Member& member) {
    return is_one_of(member.name.substr(leaf.size()), {".absmax", ".quant_map"});
  });
}

Layer* scaled_activation_before(Layers& layers, const Layer& layer) {
  const std::string_view word = layer.last_word();
  if (!is_one_of(word, {"dense_4h_to_h", "down_proj", "c_proj", "fc_out"})) return nullptr;
  const std::string mlp(layer.name().substr(0, layer.name().size() - word.size()));
  for (const char* name : {"act.", "gelu_impl."}) {
    Layer* activation = layers.find(mlp + name);
    if (activation != nullptr && activation->has("scales")) return activation;
  }
  return nullptr;
}

std::vector<StoredWeight> mark_stored_weights(Catalog& catalog) {
  std::vector<StoredWeight> weights;
  for (size_t i = 0; i < catalog.components.size(); ++i) mark_component(catalog, i, weights);
  return weights;
}

bool may_be_quantised(const Catalog& catalog, const Component& component,
                      std::span<const Entry> entries) {
  return std::ranges::any_of(entries, is_sign_of_codes) ||
         std::ranges::any_of(catalog.files_of(component),
                             [](const WeightFile& file) { return !file.quantisations.empty(); });
}

}  // namespace stfs::quantised
