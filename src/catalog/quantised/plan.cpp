#include "catalog/quantised/plan.h"

#include <algorithm>
#include <set>

#include "base/text.h"
#include "catalog/quantised/stored_weights.h"
#include "format/pytorch/torch_dtype.h"

namespace stfs::quantised {
namespace {

using Member = Layer::Member;

bool is_read_at_mounting(const Member& member) {
  return is_one_of(member.name, {"weight_shape", "weight_format", "comfy_quant"}) ||
         member.name.find(".quant_state.") != member.name.npos;
}

// Whether a tensor that no scheme took, in the layer of this weight, could change its values.
bool is_unexplained(const Member& member, const DecodedWeight& decoded) {
  const std::string_view name = member.name;
  if (is_plain_parameter(name) || is_for_activations(name) || is_for_whole_model(name))
    return false;
  const std::string_view shown = decoded.weight.leaf;
  if (name == shown) return false;  // That is refused as a clash of names.
  if (shown == "weight" || shown.empty()) return true;

  // The layer may hold other parameters, such as a stack of experts that was left as it was.
  if (name.starts_with(shown) && name.substr(shown.size()).find_first_of("_.") == 0)
    return name.substr(shown.size()) != "_bias";
  const bool is_of_experts = decoded.weight.shape.size() > 2 && !decoded.prefix.empty();
  return is_of_experts && !name.ends_with("_bias") &&
         (member.item->shape().size() < 3 || is_like_scale(name));
}

// A weight's helper, whose weight is not there as codes.
bool is_orphan(const Layer& layer, const Member& member, const Settings& settings) {
  const Dtype dtype = member.item->dtype();
  if (is_only_for_weights(member.name)) return true;
  if (member.name.ends_with("scales") && (dtype == Dtype::u8 || dtype == Dtype::f8_e8m0))
    return true;
  // These two are common words, so alone they mean nothing. But AWQ puts `scales` in activations.
  const bool is_awq =
      settings.method == "awq" || is_one_of(layer.last_word(), {"act", "gelu_impl"});
  return is_one_of(member.name, {"scales", "biases"}) &&
         (layer.has("qzeros") || (layer.has("scales") && (layer.has("biases") || is_awq)));
}

// Attention that normalises its queries and keys learns a vector under the names that a quantised
// KV cache has for its scales.
bool may_be_learned(const Member& member, const Settings& settings) {
  return is_one_of(member.name, {"q_scale", "k_scale"}) && member.item->count() > 1 &&
         !settings["kv_cache_scheme"].has_value();
}

class Planner {
 public:
  Planner(std::span<const Entry> entries, Arena& arena, bool is_trial)
      : entries_(entries), arena_(arena), is_trial_(is_trial), layers_(entries) {
    plan_.fates.resize(entries.size(), Fate::kept);
  }

  // `is_expected` says that the tensors are for a quantised model, whatever they look like.
  Plan follow(const Settings& settings, bool is_expected) && {
    plan_.dtype = settings.dtype;
    if (!settings.refusal.empty()) return std::move(*this).refuse_all(settings.refusal);
    plan_.is_quantised = is_expected || settings.is_declared();
    for (Layer& layer : layers_.all()) {
      plan_.is_quantised |= layer.has("weight_scale_inv");  // Its codes may have been cast.
      decode_layer(layer, settings);
    }
    if (!plan_.is_quantised) return std::move(plan_);

    if (!settings.is_declared()) find_marked_prefixes();
    for (const Layer& layer : layers_.all()) {
      for (const Member& member : layer.ledger().unclaimed()) settle(layer, member, settings);
    }
    refuse_clashes();
    return std::move(plan_);
  }

  // Nothing says which tensors are values, so every layer that has anything like codes goes.
  Plan refuse_all(std::string reason) && {
    plan_.is_quantised = plan_.refuses_all = true;
    plan_.refusals.push_back(std::move(reason));
    const auto is_suspect = [](const Member& member) {
      return may_be_codes(*member.item) || is_factor_of_weight(member.name);
    };
    for (const Layer& layer : layers_.all()) {
      if (std::ranges::any_of(layer.members(), is_suspect)) leave_out(layer);
    }
    return std::move(plan_);
  }

 private:
  void decode_layer(Layer& layer, const Settings& settings) {
    const size_t first = plan_.weights.size();
    const size_t refusals_before = plan_.refusals.size();
    const bool is_passed_over = is_trial_ &&
                                std::ranges::any_of(layer.members(), is_read_at_mounting) &&
                                ++layers_read_ > most_layers_read_in_trial;
    if (is_passed_over) return leave_out(layer);

    bool are_torchs = true;  // PyTorch's tensors hold their scales, so no neighbour changes them.
    for (const Member& member : layer.members()) {
      const Site site{layers_, layer, member.name, *member.item, settings, arena_};
      const Scheme scheme = member.is_claimed ? nullptr : scheme_of(site);
      if (scheme == nullptr) continue;
      plan_.is_quantised = true;
      are_torchs &= scheme == torch_qtensor;
      decode(site, scheme);
    }
    if (!are_torchs && plan_.refusals.size() == refusals_before)
      refuse_unexplained(layer, std::span(plan_.weights).subspan(first));
    if (plan_.refusals.size() > refusals_before) {
      plan_.weights.resize(first);
      return leave_out(layer);
    }
    if (plan_.weights.size() == first) return set_aside_scales_of_values(layer, settings);
    for (const Member& member : layer.members()) {
      if (member.is_claimed) fate_of(*member.item) = Fate::consumed;
      if (is_for_activations(member.name)) fate_of(*member.item) = Fate::unused;
    }
    if (const Layer* activation = scaled_activation_before(layers_, layer);
        activation != nullptr && plan_.weights.back().weight.recipe.row_divisors != nullptr) {
      fate_of(*activation->find("scales")) = Fate::consumed;
    }
    for (const DecodedWeight& decoded : std::span(plan_.weights).subspan(first)) {
      fate_of(*decoded.codes) = Fate::kept;
      for (const Entry* helper : decoded.weight.unused) fate_of(*helper) = Fate::unused;
    }
  }

  void refuse_unexplained(const Layer& layer, std::span<const DecodedWeight> weights) {
    const std::vector<Member> rest = layer.ledger().unclaimed();
    for (const DecodedWeight& decoded : weights) {
      // Names such as `experts.up.offset` make a layer of their own.
      if (const Layer* below = layers_.find(decoded.name() + '.'); below && below != &layer) {
        refuse_for(*decoded.codes, *below->members()[0].item);
        return leave_out(*below);
      }
      for (const Member& member : rest) {
        if (is_unexplained(member, decoded)) return refuse_for(*decoded.codes, *member.item);
      }
    }
  }

  void decode(const Site& site, Scheme scheme) {
    try {
      site.layer.take(site.leaf);
      Weight weight = scheme(site);
      if (weight.shape.size() == 2 && was_transposed_to_quantise(site, scheme))
        weight.is_transposed = !weight.is_transposed;
      plan_.weights.push_back({&site.codes, site.layer.prefix(), std::move(weight)});
    } catch (const Damage& damage) {
      refuse(site.codes, damage.what());
      for (const Entry* helper : helpers_of(layers_, site.layer, site.leaf))
        fate_of(*helper) = Fate::refused;
    }
  }

  void set_aside_scales_of_values(const Layer& layer, const Settings& settings) {
    try {
      if (!is_uncompressed(layer, settings)) return;
    } catch (const Damage&) {
      return;  // No group of the config is this layer's, so its scales are refused as orphans.
    }
    for (const auto& [leaf, entry, is_claimed] : layer.members()) {
      if (is_for_activations(leaf) || is_one_of(leaf, {"weight_scale", "weight_zero_point",
                                                       "weight_global_scale", "weight_g_idx"})) {
        fate_of(*entry) = Fate::unused;
      } else if (leaf != "weight" && !is_plain_parameter(leaf) && !is_for_whole_model(leaf)) {
        refuse_for(*layer.find("weight"), *entry);
        return leave_out(layer);
      }
    }
  }

  // ComfyUI's marker covers its own prefix alone, and F8 elsewhere is a mere cast. That cannot be
  // trusted if some weight has a scale elsewhere.
  void find_marked_prefixes() {
    for (const Layer& layer : layers_.all()) {
      if (layer.has("scaled_fp8")) marked_prefixes_.push_back(layer.prefix());
    }
    for (const DecodedWeight& decoded : plan_.weights) {
      if (!is_marked(*decoded.codes)) marked_prefixes_.clear();
    }
  }

  bool is_marked(const Entry& entry) const {
    return std::ranges::any_of(marked_prefixes_,
                               [&](auto prefix) { return entry.name().starts_with(prefix); });
  }

  bool is_mere_cast(const Entry& entry) const {
    return is_f8(entry.dtype()) && !marked_prefixes_.empty() && !is_marked(entry);
  }

  // bitsandbytes can store its codes as one column of floats, so that FSDP can shard them.
  bool is_column_of_codes(const Entry& entry, const Settings& settings) const {
    const auto is_like_it = [&](const Entry* codes) {
      return codes->dtype() == entry.dtype() && codes->shape().size() == 2 &&
             codes->shape()[1] == 1;
    };
    if (!is_like_it(&entry)) return false;
    const TorchDtype* storage = torch_dtype_named(settings["bnb_4bit_quant_storage"].string());
    return (storage != nullptr && storage->dtype == entry.dtype()) ||
           std::ranges::any_of(plan_.weights, is_like_it, &DecodedWeight::codes);
  }

  // For a tensor of a quantised model that no scheme has taken.
  void settle(const Layer& layer, const Member& member, const Settings& settings) {
    const Entry& entry = *member.item;
    if (fate_of(entry) != Fate::kept) return;
    if (is_for_whole_model(member.name)) {
      if (!may_be_learned(member, settings)) fate_of(entry) = Fate::unused;
    } else if (is_orphan(layer, member, settings)) {
      refuse(entry, "the codes that it belongs to are missing");
      // Beside a scale, even floats may be codes that someone has cast.
      if (const Entry* weight = layer.find("weight")) fate_of(*weight) = Fate::refused;
    } else if (member.name == "weight" && !is_mere_cast(entry) &&
               (may_be_codes(entry) || is_column_of_codes(entry, settings))) {
      refuse(entry, "its scale is missing");
    }
  }

  void refuse_clashes() {
    std::set<std::string> new_names;
    for (const DecodedWeight& decoded : plan_.weights) {
      std::vector<std::pair<const Entry*, std::string>> renamed{{decoded.codes, decoded.name()}};
      if (decoded.weight.bias != nullptr)
        renamed.emplace_back(decoded.weight.bias, std::string(decoded.prefix) + "bias");
      for (const auto& [entry, name] : renamed) {
        if (name == entry->name()) continue;
        const Entry* other = layers_.find_tensor(name);
        if (other != nullptr && fate_of(*other) == Fate::consumed) other = nullptr;
        if (new_names.insert(name).second && other == nullptr) continue;
        refuse(*entry, fmt::format("it and another tensor would both be named {}", quote(name)));
        if (other != nullptr) fate_of(*other) = Fate::refused;
      }
    }
  }

  void refuse(const Entry& entry, std::string_view reason) {
    fate_of(entry) = Fate::refused;
    plan_.refusals.push_back(fmt::format("{}: cannot dequantise {}: {}", entry.source().path(),
                                         quote(entry.name()), reason));
  }

  void refuse_for(const Entry& weight, const Entry& stranger) {
    refuse(weight, fmt::format("{} has no place in its scheme", quote(stranger.name())));
  }

  void leave_out(const Layer& layer) {
    for (const Member& member : layer.members()) {
      const bool is_bias = member.name.ends_with("bias") && !is_factor_of_weight(member.name);
      if (!is_bias) fate_of(*member.item) = Fate::refused;
    }
  }

  Fate& fate_of(const Entry& entry) { return plan_.fates[&entry - entries_.data()]; }

  static constexpr size_t most_layers_read_in_trial = 4;

  std::span<const Entry> entries_;
  Arena& arena_;
  bool is_trial_;
  size_t layers_read_ = 0;
  Layers layers_;
  std::vector<std::string_view> marked_prefixes_;
  Plan plan_;
};

// HunyuanVideo's FP8 keeps the scales of NAME.pt in NAME_map.pt, and the codes look like a cast.
std::string find_scales_left_out(const Catalog& catalog, const Component& component) {
  const std::span<const WeightFile> files = catalog.files_of(component);
  if (files.size() != 1 || !files[0].source->path().ends_with("fp8.pt")) return "";
  std::string name(after_last('/', files[0].source->path()));
  name.insert(name.rfind('.'), "_map");
  if (!component.folder->has(name)) return "";
  return fmt::format("{}: cannot dequantise: its scales are in {}, a layout that is not known here",
                     files[0].source->path(), name);
}

}  // namespace

std::string DecodedWeight::name() const {
  return weight.leaf.empty() ? std::string(prefix.substr(0, prefix.size() - 1))
                             : std::string(prefix).append(weight.leaf);
}

Plan make_plan(const Catalog& catalog, const Component& component, std::span<const Entry> entries,
               Arena& arena, const Purpose& purpose) {
  Planner planner(entries, arena, purpose.is_trial);
  const bool has_signs = may_be_quantised(catalog, component, entries);
  std::optional<Settings> settings;
  try {
    if (std::ranges::any_of(entries, is_block_type, &Entry::dtype))
      fail_damaged("{} mixes GGUF with another format; mount one file", catalog.path);
    settings.emplace(catalog, component, purpose);
  } catch (const Damage& damage) {
    return has_signs ? std::move(planner).refuse_all(damage.what()) : Plan();
  }
  if (has_signs && settings->refusal.empty())
    settings->refusal = find_scales_left_out(catalog, component);
  // A file that was named by itself may have nothing to do with the config beside it, and a config
  // that names no method may not be about weights.
  const bool is_binding = catalog.folder && purpose.model == nullptr && !settings->method.empty();
  if (!settings->refusal.empty() && !has_signs && !is_binding) return {};
  return std::move(planner).follow(*settings,
                                   purpose.model != nullptr && purpose.model->is_dequantised());
}

}  // namespace stfs::quantised
