#include "catalog/edits.h"

#include "base/spelling.h"
#include "base/text.h"
#include "catalog/edits/name_pattern.h"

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

  std::vector<bool> is_renamed(catalog.size());
  for (const RenameRule& rule : rules) {
    const NamePattern from(rule.from);
    const NamePattern to(rule.to);
    std::optional<uint32_t> matched;
    bool has_applied = false;
    for (uint32_t i = 0; i < catalog.size(); ++i) {
      const std::optional<NamePattern::Match> match = from.match(old_names[i]);
      if (match) matched = i;
      if (!match || is_renamed[i]) continue;
      catalog.entries[i].rename(catalog.arena.keep(to.fill_in(*match)));
      is_renamed[i] = has_applied = true;
    }
    if (!matched) refuse_unmatched(catalog, old_names, rule);
    if (has_applied) continue;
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

std::string new_name_of(std::string_view name, const EditOptions& options) {
  if (name.starts_with(options.strip)) name.remove_prefix(options.strip.size());
  for (const RenameRule& rule : options.renames) {
    if (const auto match = NamePattern(rule.from).match(name))
      return NamePattern(rule.to).fill_in(*match);
  }
  return std::string(name);
}

std::vector<Entry> removed_under_new_names(Catalog& catalog, const EditOptions& options) {
  std::vector<Entry> removed;
  if (catalog.filtered_out.empty()) return removed;
  std::set<std::pair<uint16_t, std::string_view>> taken;
  for (const Entry& entry : catalog.entries) taken.emplace(entry.component(), entry.name());
  for (Entry entry : catalog.filtered_out) {
    entry.rename(catalog.arena.keep(new_name_of(entry.name(), options)));
    if (taken.emplace(entry.component(), entry.name()).second) removed.push_back(entry);
  }
  return removed;
}

}  // namespace stfs
