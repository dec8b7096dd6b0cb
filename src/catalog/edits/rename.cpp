#include "catalog/edits.h"

#include "base/spelling.h"
#include "base/text.h"
#include "catalog/edits/name_pattern.h"
#include "catalog/edits/name_sieve.h"

namespace stfs {
namespace {

using Names = std::vector<std::string_view>;

[[noreturn]] void refuse_unmatched(const Catalog& catalog, const Names& names,
                                   const RenameRule& rule) {
  NearestNames nearest(rule.from);
  for (const std::string_view name : names) nearest.offer(std::string(name));
  fail(EINVAL,
       "{}: rename={}:{} matches no tensor; FROM must match a whole name, without its component{}",
       catalog.path, rule.from, rule.to, nearest.suggestion());
}

}  // namespace

Catalog rename(Catalog catalog, std::span<const RenameRule> rules) {
  Names old_names;
  old_names.reserve(catalog.size());
  for (const Entry& entry : catalog.entries) old_names.push_back(entry.name());

  NameSieve sieve(catalog.size(), [&](uint32_t i) { return std::string(old_names[i]); });
  for (const RenameRule& rule : rules) {
    const NamePattern from(rule.from);
    const NamePattern to(rule.to);
    const NameSieve::Catch caught = sieve.take(
        rule.from, [&](const std::string& name) { return from.match(name).has_value(); });
    for (const uint32_t i : caught.taken)
      catalog.entries[i].rename(catalog.arena.keep(to.fill_in(from.match(old_names[i]).value())));
    const std::optional<uint32_t>& matched = caught.example;
    if (!matched) refuse_unmatched(catalog, old_names, rule);
    if (!caught.taken.empty()) continue;
    Findings(catalog.findings, false)
        .warn(
            "{}: rename={}:{} changes nothing, as earlier rules take all that it matches, such as "
            "{}",
            catalog.path, rule.from, rule.to, quote(old_names[*matched]));
  }
  if (const auto clash = find_clash(catalog)) {
    fail(EINVAL, "{}: rename= would call both {} and {} {}; rename or exclude= one of them",
         catalog.path, quote(old_names[clash->first]), quote(old_names[clash->second]),
         quote(catalog.full_name(catalog[clash->second])));
  }
  return catalog;
}

std::function<std::string(std::string_view)> new_names_under(const EditOptions& options) {
  std::vector<NameRuns> needed;
  needed.reserve(options.renames.size());
  for (const RenameRule& rule : options.renames) needed.push_back(NameRuns::of_pattern(rule.from));
  return [&options, needed](std::string_view name) {
    if (name.starts_with(options.strip)) name.remove_prefix(options.strip.size());
    const NameRuns runs = NameRuns::of_name(name);
    for (size_t i = 0; i < needed.size(); ++i) {
      if (!runs.include(needed[i])) continue;
      if (const auto match = NamePattern(options.renames[i].from).match(name))
        return NamePattern(options.renames[i].to).fill_in(*match);
    }
    return std::string(name);
  };
}

std::vector<Entry> removed_under_new_names(Catalog& catalog, const EditOptions& options) {
  std::vector<Entry> removed;
  if (catalog.filtered_out.empty()) return removed;
  std::set<std::pair<uint16_t, std::string_view>> taken;
  for (const Entry& entry : catalog.entries) taken.emplace(entry.component(), entry.name());
  const auto new_name_of = new_names_under(options);
  for (Entry entry : catalog.filtered_out) {
    entry.rename(catalog.arena.keep(new_name_of(entry.name())));
    if (taken.emplace(entry.component(), entry.name()).second) removed.push_back(entry);
  }
  return removed;
}

}  // namespace stfs
