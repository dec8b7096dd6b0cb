#include "model/quantised/dequantise.h"

#include <algorithm>

#include "base/hash_index.h"
#include "base/text.h"
#include "model/quantised/helper_names.h"
#include "model/quantised/parts.h"
#include "model/quantised/real_values.h"

namespace stfs {
namespace quantised {
namespace {

using Member = Layer::Member;

// The entries of a component lie together.
std::span<const Entry> entries_of(std::span<const Entry> all, size_t component) {
  return {std::ranges::lower_bound(all, component, {}, &Entry::component),
          std::ranges::upper_bound(all, component, {}, &Entry::component)};
}

Tensor tensor_of(const Recipe& recipe, const Shape& shape, bool is_transposed) {
  Tensor tensor{std::make_shared<RealValues>(recipe), Layout::row_major(shape)};
  if (is_transposed) tensor.layout.swap_last_axes();
  return tensor;
}

// Dropping one would change the model.
void refuse_further_factors(const Layer& layer) {
  for (const Member& member : layer.members()) {
    if (!member.is_taken && is_factor_of_weight(member.leaf)) {
      fail_damaged("{} has no place in its scheme", quote(member.entry->name()));
    }
  }
}

class Dequantiser {
 public:
  explicit Dequantiser(Catalog& catalog)
      : catalog_(catalog),
        stored_(catalog.arena.keep<Entry>(catalog.entries)),
        is_dropped_(stored_.size()),
        findings_(catalog.findings, catalog.options.partial) {}

  void run() {
    for (size_t i = 0; i < catalog_.components.size(); ++i)
      run_on(catalog_.components[i], entries_of(stored_, i));
    if (has_new_names_) drop_clashes();
    std::erase_if(catalog_.entries, [&](const Entry& entry) {
      return is_dropped_[&entry - catalog_.entries.data()];
    });
    if (catalog_.entries.empty() && findings_.saw_damage()) {
      const auto first = std::ranges::find(catalog_.findings, Severity::damage, &Finding::severity);
      fail_damaged("no tensor of {} can be shown: {}", catalog_.path, first->text);
    }
  }

 private:
  // A tensor that no scheme took, and the `weight` beside it if there is one.
  struct Pending {
    const Entry* entry;
    Leftover kind;
    const Entry* weight;
  };

  void run_on(Component& component, std::span<const Entry> entries) {
    if (catalog_.is_self_contained(component)) return convert_blocks(component, entries);
    std::optional<Settings> settings;
    try {
      if (std::ranges::any_of(entries, is_block_type, &Entry::dtype))
        fail_damaged("{} mixes GGUF with another format; mount one file", catalog_.path);
      settings.emplace(catalog_, component);
    } catch (const Damage& damage) {
      if (std::ranges::any_of(entries, may_be_codes)) refuse_all(entries, damage.what());
      return;
    }
    if (!settings->unsupported_reason.empty()) {
      // A file that was named by itself may have nothing to do with the config beside it.
      if (!catalog_.folder && std::ranges::none_of(entries, may_be_codes)) return;
      refuse_all(entries, fmt::format("{}: {}, which cannot be dequantised", settings->declared_in,
                                      settings->unsupported_reason));
    } else if (!convert_layers(entries, *settings)) {
      return;
    }
    component.dequantised_to = settings->dtype;
  }

  // Blocks hold their own scales, so there is nothing to recognise.
  void convert_blocks(Component& component, std::span<const Entry> entries) {
    for (const Entry& entry : entries) {
      if (!is_block_type(entry.dtype())) continue;
      component.dequantised_to = Dtype::f32;
      if (const std::string reason = entry.why_no_values(); reason.empty()) {
        shown(entry).show_as(Dtype::f32);
      } else {
        findings_.damage("{}: cannot dequantise {}: {}", entry.source().path(), quote(entry.name()),
                         reason);
        is_dropped_[position_of(entry)] = true;
      }
    }
  }

  // Returns whether the component is quantised. Only then do its leftovers mean anything.
  bool convert_layers(std::span<const Entry> entries, const Settings& settings) {
    bool is_quantised = settings.is_declared();
    std::vector<Pending> leftovers;
    for_each_layer(
        entries, [&](Layer& layer) { is_quantised |= convert_layer(layer, settings, leftovers); });
    if (!is_quantised) return false;
    for (const Pending& leftover : leftovers) settle(leftover);
    return true;
  }

  // Returns whether it has codes.
  bool convert_layer(Layer& layer, const Settings& settings, std::vector<Pending>& leftovers) {
    bool has_codes = false;
    bool has_failed = false;
    for (const Member& member : layer.members()) {
      const Site site{layer, member.leaf, *member.entry, settings, catalog_.arena};
      const Scheme scheme = member.is_taken ? nullptr : scheme_of(site);
      if (scheme == nullptr) continue;
      has_codes = true;
      has_failed |= !convert(site, scheme);
    }
    for (const Member& member : layer.members()) {
      const Entry& entry = *member.entry;
      if (member.is_taken) {
        is_dropped_[position_of(entry)] = shown(entry).quantisation().empty();
        continue;
      }
      const Leftover kind = classify_leftover(layer, member, has_codes);
      if (has_failed) {
        is_dropped_[position_of(entry)] =
            kind != Leftover::kept || is_factor_of_weight(member.leaf);
      } else if (kind != Leftover::kept) {
        leftovers.push_back({&entry, kind, layer.find("weight")});
      }
    }
    return has_codes;
  }

  // Returns false if `partial` leaves the weight out.
  bool convert(const Site& site, Scheme scheme) {
    try {
      site.layer.take(site.leaf);
      Weight weight = scheme(site);
      if (is_one_of(site.leaf, {"weight", "weight_packed", "qweight"}) && scheme != torch_qtensor)
        refuse_further_factors(site.layer);
      show(site, std::move(weight));
      return true;
    } catch (const Damage& damage) {
      findings_.damage("{}: cannot dequantise {}: {}", site.codes.source().path(),
                       quote(site.codes.name()), damage.what());
      return false;
    }
  }

  void show(const Site& site, Weight weight) {
    if (weight.scales) {
      Entry scales = *weight.recipe.scales.tensor;
      catalog_.derive(scales, tensor_of(*weight.scales, {scales.count()}, false));
      weight.recipe.scales.tensor = catalog_.arena.keep<Entry>({&scales, 1}).data();
    }
    Entry& entry = shown(site.codes);
    catalog_.derive(entry, tensor_of(weight.recipe, weight.shape, weight.is_transposed),
                    std::move(weight.scheme));
    entry.show_as(site.settings.dtype);
    if (weight.leaf != site.leaf) rename(entry, site.layer, weight.leaf);
    if (weight.bias != nullptr) rename(shown(*weight.bias), site.layer, "bias");
  }

  void rename(Entry& entry, const Layer& layer, std::string_view leaf) {
    entry.rename(leaf.empty() ? layer.name()
                              : catalog_.arena.keep(std::string(layer.prefix()).append(leaf)));
    has_new_names_ = true;
  }

  void settle(const Pending& leftover) {
    const auto& [pointer, kind, weight] = leftover;
    const Entry& entry = *pointer;
    is_dropped_[position_of(entry)] = true;
    if (kind == Leftover::dropped) return;
    // Beside a scale, even floats may be codes that someone has cast.
    if (weight != nullptr && shown(*weight).quantisation().empty())
      is_dropped_[position_of(*weight)] = true;
    findings_.damage("{}: cannot dequantise {}: {}", entry.source().path(), quote(entry.name()),
                     kind == Leftover::unscaled ? "its scale is missing"
                                                : "the codes that it belongs to are missing");
  }

  // Nothing says which tensors are values, so every layer that has anything like codes goes.
  void refuse_all(std::span<const Entry> entries, const std::string& reason) {
    findings_.damage("{}", reason);
    for_each_layer(entries, [&](Layer& layer) {
      const auto is_suspect = [](const Member& member) {
        return may_be_codes(*member.entry) || is_factor_of_weight(member.leaf);
      };
      if (std::ranges::none_of(layer.members(), is_suspect)) return;
      for (const Member& member : layer.members()) {
        if (member.leaf.ends_with("bias")) continue;
        is_dropped_[position_of(*member.entry)] = true;
        findings_.omit("{}: tensor {} is left out: it cannot be dequantised",
                       member.entry->source().path(), quote(member.entry->name()));
      }
    });
  }

  void drop_clashes() {
    HashIndex seen(catalog_.size());
    for (uint32_t i = 0; i < catalog_.size(); ++i) {
      const Entry& entry = catalog_[i];
      const auto is_same = [&](uint32_t other) {
        return catalog_[other].name() == entry.name() &&
               catalog_[other].component() == entry.component();
      };
      const auto earlier =
          is_dropped_[i] ? std::nullopt
                         : seen.insert(random_hash(entry.name(), entry.component()), i, is_same);
      if (!earlier) continue;
      findings_.damage("{}: cannot dequantise {}: it and {} would both be named {}",
                       entry.source().path(), quote(stored_[i].name()),
                       quote(stored_[*earlier].name()), quote(entry.name()));
      is_dropped_[i] = is_dropped_[*earlier] = true;
    }
  }

  size_t position_of(const Entry& stored) const { return &stored - stored_.data(); }
  Entry& shown(const Entry& stored) { return catalog_.entries[position_of(stored)]; }

  Catalog& catalog_;
  std::span<const Entry> stored_;  // As the files have them. Recipes point here.
  std::vector<bool> is_dropped_;
  Findings findings_;
  bool has_new_names_ = false;
};

bool has_codes(const Catalog& catalog, size_t component) {
  const std::span<const Entry> entries = entries_of(catalog.entries, component);
  if (catalog.is_self_contained(catalog.components[component]))
    return std::ranges::any_of(entries, is_block_type, &Entry::dtype);
  // A hint is not worth a request to a server, unless there is some sign of codes.
  if (catalog.components[component].folder->is_remote() &&
      std::ranges::none_of(entries, may_be_codes))
    return false;
  const Settings settings(catalog, catalog.components[component]);
  bool is_found = settings.is_declared() || !settings.torch_tensors.empty();
  if (is_found || std::ranges::none_of(entries, may_be_codes)) return is_found;
  Arena unused;
  for_each_layer(entries, [&](Layer& layer) {
    for (const Member& member : layer.members()) {
      is_found |= scheme_of({layer, member.leaf, *member.entry, settings, unused}) != nullptr;
    }
  });
  return is_found;
}

}  // namespace
}  // namespace quantised

Catalog dequantise(Catalog catalog) {
  quantised::Dequantiser(catalog).run();
  return catalog;
}

bool seems_quantised(const Catalog& catalog) {
  for (size_t i = 0; i < catalog.components.size(); ++i) {
    try {
      if (quantised::has_codes(catalog, i)) return true;
    } catch (const Error&) {
      // A config that cannot be read is no reason to fail a listing.
    }
  }
  return false;
}

}  // namespace stfs
