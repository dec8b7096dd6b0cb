#include "catalog/edits.h"

#include "base/text.h"
#include "catalog/catalog.h"
#include "catalog/edits/globs.h"
#include "catalog/edits/position_lists.h"

namespace stfs {
namespace {

// For each tensor, its rule or null.
std::vector<const ViewRule*> choose_rules(const Catalog& catalog, std::span<const ViewRule> rules) {
  const GlobMatcher matcher;
  std::vector<const ViewRule*> chosen(catalog.size());
  for (const ViewRule& rule : rules) {
    bool has_matched = false;
    for (uint32_t i = 0; i < catalog.size(); ++i) {
      if (!matcher.matches(rule.glob, catalog.full_name(catalog[i]))) continue;
      has_matched = true;
      if (chosen[i] == nullptr) chosen[i] = &rule;
    }
    if (has_matched) continue;
    fail(EINVAL, "{}: view={}:{} matches no tensor; a glob must match a whole name{}", catalog.path,
         rule.glob, rule.text, catalog.suggest_name(rule.glob));
  }
  return chosen;
}

// A decoded or summed weight is rounded only once, so the steps start from its unrounded values.
void show_view(Catalog& catalog, Entry& entry, const ViewSpec& spec, ListReader& lists) {
  const Dtype dtype = entry.dtype();
  const bool converts = spec.has<Conversion>() || spec.has<Reduction>();
  Tensor tensor = entry.uncast_tensor();
  if (is_packed(tensor.dtype()) && !is_packed(dtype)) tensor.convert_to(Dtype::f32);
  tensor = apply_steps(std::move(tensor), spec.steps, &lists);
  if (spec.has<Index>()) catalog.replaced.push_back(entry);
  catalog.derive(entry, {.tensor = std::move(tensor),
                         .quantisation = std::string(entry.quantisation()),
                         .home = &entry.home(),
                         .has_final_dtype = converts,
                         .adapters = std::string(entry.adapters())});
  if (!converts) entry.show_as(dtype);
}

}  // namespace

Catalog apply_views(Catalog catalog, std::span<const ViewRule> rules) {
  const std::vector<const ViewRule*> chosen = choose_rules(catalog, rules);
  const Ties ties = find_ties(catalog);
  std::map<std::pair<uint32_t, const ViewRule*>, Entry> views_of_tied;
  PositionLists lists(*catalog.options.opener);
  for (uint32_t i = 0; i < catalog.size(); ++i) {
    if (chosen[i] == nullptr) continue;
    Entry& entry = catalog.entries[i];
    const std::string_view name = entry.name();
    // Tied names stay tied under the same steps, even if two different rules give those steps.
    const auto tie = ties.find(i);
    const std::pair key(tie == ties.end() ? i : tie->second,
                        &*std::ranges::find(rules, chosen[i]->text, &ViewRule::text));
    if (const auto made = views_of_tied.find(key); made != views_of_tied.end()) {
      entry = made->second;
      entry.rename(name);
      continue;
    }
    try {
      show_view(catalog, entry, chosen[i]->spec, lists);
    } catch (const Error& error) {
      fail(error.code(), "{}: view={}:{} does not fit {}, which is {} {}: {}", catalog.path,
           chosen[i]->glob, chosen[i]->text, quote(catalog.full_name(entry)),
           code_of(entry.dtype()), bracketed(entry.shape()), error.what());
    }
    if (!ties.empty()) views_of_tied.emplace(key, entry);
  }
  return catalog;
}

}  // namespace stfs
