#include "catalog/quantised/dequantise.h"

#include <algorithm>

#include "base/text.h"
#include "catalog/quantised/plan.h"
#include "catalog/quantised/stored_weights.h"

namespace stfs {
namespace quantised {
namespace {

Tensor tensor_of(const Recipe& recipe, const Shape& shape, bool is_transposed) {
  Tensor tensor{real_values_of(recipe), Layout::row_major(shape)};
  if (is_transposed) tensor.layout.swap_last_axes();
  return tensor;
}

class Dequantiser {
 public:
  Dequantiser(Catalog& catalog, const EditOptions& options, const Catalog* model)
      : catalog_(catalog),
        options_(options),
        model_(model),
        stored_(catalog.arena.keep<Entry>(catalog.entries)),
        is_dropped_(stored_.size()),
        findings_(catalog.findings, catalog.options.partial) {}

  void run() {
    for (size_t i = 0; i < catalog_.components.size(); ++i)
      run_on(catalog_.components[i], entries_of(stored_, i));
    const size_t dropped = std::erase_if(catalog_.entries, [&](const Entry& entry) {
      return is_dropped_[&entry - catalog_.entries.data()];
    });
    if (dropped > 0 && catalog_.entries.empty() && findings_.saw_damage()) {
      const auto first = std::ranges::find(catalog_.findings, Severity::damage, &Finding::severity);
      fail_damaged("no tensor of {} can be shown: {}", catalog_.path, first->text);
    }
  }

 private:
  void run_on(Component& component, std::span<const Entry> entries) {
    const bool is_unasked = options_.decodes_unasked();
    if (component.needs_no_config) {
      // Whoever judges values gets those of blocks as they are.
      if (!is_unasked) convert_blocks(component, entries);
      return;
    }
    // Codes that stayed as they are must not take the place of a decoded weight.
    const bool may_stay = is_unasked && (model_ == nullptr || !model_->is_dequantised());
    std::optional<Plan> plan =
        may_stay ? plan_or_warn(component, entries)
                 : make_plan(catalog_, component, entries, catalog_.arena, {.model = model_});
    if (!plan || !plan->is_quantised) return;
    const Dtype dtype =
        options_.dtype.value_or(is_unasked ? Dtype::f32 : plan->dtype.value_or(Dtype::bf16));
    for (const std::string& refusal : plan->refusals) findings_.damage("{}", refusal);
    for (size_t i = 0; i < entries.size(); ++i) {
      const Fate fate = plan->fates[i];
      is_dropped_[position_of(entries[i])] =
          fate != Fate::kept && !(fate == Fate::unused && is_unasked);
      if (fate == Fate::refused && plan->refuses_all) {
        findings_.note_unused("{}: tensor {} is left out: it cannot be dequantised",
                              entries[i].source().path(), quote(entries[i].name()));
      }
    }
    for (DecodedWeight& decoded : plan->weights) show(decoded, dtype);
    component.dequantised_to = dtype;
  }

  std::optional<Plan> plan_or_warn(const Component& component, std::span<const Entry> entries) {
    if (!may_be_quantised(catalog_, component, entries)) return std::nullopt;
    std::string reason;
    try {
      Plan plan = make_plan(catalog_, component, entries, catalog_.arena, {.model = model_});
      if (plan.refusals.empty()) return plan;
      reason = plan.refusals[0];
    } catch (const Unavailable&) {
      throw;
    } catch (const Error& error) {
      reason = error.what();  // The stored tensors can be judged without a config.
    }
    findings_.warn("{}; going by the stored tensors, whose codes are not real values", reason);
    return std::nullopt;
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

  void show(DecodedWeight& decoded, Dtype dtype) {
    Weight& weight = decoded.weight;
    if (weight.scales) {
      Entry scales = *weight.recipe.scales.tensor;
      catalog_.derive(scales, {tensor_of(*weight.scales, {scales.count()}, false)});
      weight.recipe.scales.tensor = catalog_.arena.keep<Entry>({&scales, 1}).data();
    }
    Entry& entry = shown(*decoded.codes);
    catalog_.derive(entry, Derived{tensor_of(weight.recipe, weight.shape, weight.is_transposed),
                                   std::move(weight.scheme)});
    entry.show_as(dtype);
    if (const std::string name = decoded.name(); name != entry.name())
      entry.rename(catalog_.arena.keep(name));
    if (weight.bias != nullptr)
      shown(*weight.bias).rename(catalog_.arena.keep(std::string(decoded.prefix) + "bias"));
  }

  size_t position_of(const Entry& stored) const { return &stored - stored_.data(); }
  Entry& shown(const Entry& stored) { return catalog_.entries[position_of(stored)]; }

  Catalog& catalog_;
  const EditOptions& options_;
  const Catalog* model_;
  std::span<const Entry> stored_;  // As the files have them. Recipes point here.
  std::vector<bool> is_dropped_;
  Findings findings_;
};

Decodability try_component(const Catalog& catalog, size_t number) {
  const Component& component = catalog.components[number];
  const std::span<const Entry> entries = entries_of(catalog.stored, number);
  if (!may_be_quantised(catalog, component, entries)) return Decodability::not_quantised;
  if (component.needs_no_config) {
    const auto blocks = [](const Entry& entry) { return is_block_type(entry.dtype()); };
    const auto unknown = [&](const Entry& e) { return blocks(e) && !e.why_no_values().empty(); };
    if (std::ranges::any_of(entries, unknown)) return Decodability::refused;
    return std::ranges::any_of(entries, blocks) ? Decodability::decodable
                                                : Decodability::not_quantised;
  }
  Arena arena;
  const Plan plan = make_plan(catalog, component, entries, arena, {.is_trial = true});
  if (!plan.is_quantised) return Decodability::not_quantised;
  return plan.refusals.empty() ? Decodability::decodable : Decodability::refused;
}

}  // namespace
}  // namespace quantised

Catalog dequantise(Catalog catalog, const EditOptions& options, const Catalog* model) {
  quantised::Dequantiser(catalog, options, model).run();
  return catalog;
}

Decodability decodability_of(const Catalog& catalog) {
  Decodability worst = Decodability::not_quantised;
  for (size_t i = 0; i < catalog.components.size(); ++i) {
    try {
      worst = std::max(worst, quantised::try_component(catalog, i));
    } catch (const Error&) {
      // A config that cannot be read is no reason to fail a listing.
      if (std::ranges::count(catalog.stored, Role::codes, &Entry::role) > 0)
        worst = std::max(worst, Decodability::unknown);
    }
  }
  return worst;
}

std::string_view dequantise_advice(const Catalog& catalog) {
  const bool would_help =
      !catalog.is_dequantised() && decodability_of(catalog) == Decodability::decodable;
  return would_help ? "; -o dequantize gives real values" : "";
}

}  // namespace stfs
