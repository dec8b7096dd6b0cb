#include "catalog/edits.h"

#include "base/text.h"
#include "catalog/catalog.h"
#include "catalog/edits/globs.h"
#include "catalog/edits/position_lists.h"
#include "catalog/edits/unrounded.h"

namespace stfs {
namespace {

// For each tensor, its rule or null.
std::vector<const ViewRule*> choose_rules(Catalog& catalog, std::span<const ViewRule> rules) {
  const GlobMatcher matcher;
  std::vector<const ViewRule*> chosen(catalog.size());
  for (const ViewRule& rule : rules) {
    std::optional<uint32_t> matched;
    for (uint32_t i = 0; i < catalog.size(); ++i) {
      if (!matcher.matches(rule.glob, catalog.full_name(catalog[i]))) continue;
      matched = i;
      if (chosen[i] == nullptr) chosen[i] = &rule;
    }
    if (matched && std::ranges::count(chosen, &rule) == 0) {
      Findings(catalog.findings, false)
          .warn(
              "{}: view={}:{} changes nothing, as earlier rules take all that it matches, such as "
              "{}",
              catalog.path, rule.glob, rule.text, quote(catalog.full_name(catalog[*matched])));
    }
    if (matched) continue;
    fail(EINVAL, "{}: view={}:{} matches no tensor; a glob must match a whole name{}", catalog.path,
         rule.glob, rule.text, catalog.suggest_name(rule.glob));
  }
  return chosen;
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
      const ViewSpec& spec = chosen[i]->spec;
      if (spec.has<Index>()) catalog.replaced.push_back(entry);
      Unrounded(entry, spec.steps, &lists).show_in(catalog, entry);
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
