#include "catalog/edits.h"

#include <cstring>

#include "base/hash_index.h"
#include "base/spelling.h"
#include "base/text.h"

namespace stfs {
namespace {

using Pieces = std::vector<std::string_view>;

// `literals` is a pattern, split at its stars. Each star but the last ends where the text after it
// first occurs, which leaves the most for the rest. So nothing is tried twice, and with memmem the
// time is linear.
bool match(const Pieces& literals, std::string_view name, Pieces& starred) {
  starred.clear();
  if (literals.size() == 1) return name == literals[0];
  if (!name.starts_with(literals.front())) return false;
  name.remove_prefix(literals.front().size());
  if (!name.ends_with(literals.back())) return false;
  name.remove_suffix(literals.back().size());
  for (const std::string_view literal : std::span(literals).subspan(1, literals.size() - 2)) {
    const void* found = memmem(name.data(), name.size(), literal.data(), literal.size());
    if (found == nullptr) return false;
    starred.emplace_back(name.data(), static_cast<const char*>(found));
    name.remove_prefix(starred.back().size() + literal.size());
  }
  starred.push_back(name);
  return true;
}

std::string fill_in(const Pieces& literals, const Pieces& starred) {
  std::string name(literals[0]);
  for (size_t i = 1; i < literals.size(); ++i) name.append(starred[i - 1]).append(literals[i]);
  return name;
}

[[noreturn]] void refuse_unmatched(const Catalog& catalog, const Pieces& names,
                                   const RenameRule& rule) {
  NearestNames nearest(rule.from);
  for (const std::string_view name : names) nearest.offer(std::string(name));
  fail(EINVAL,
       "{}: rename={}:{} matches no tensor; FROM must match a whole name, without its component{}",
       catalog.path, rule.from, rule.to, nearest.suggestion());
}

void refuse_clashes(const Catalog& catalog, const Pieces& old_names) {
  HashIndex seen(catalog.size());
  for (uint32_t i = 0; i < catalog.size(); ++i) {
    const Entry& entry = catalog[i];
    const auto same_name = [&](uint32_t other) {
      return catalog[other].name() == entry.name() &&
             catalog[other].component() == entry.component();
    };
    if (const auto other =
            seen.insert(random_hash(entry.name(), entry.component()), i, same_name)) {
      fail(EINVAL, "{}: rename= would call both {} and {} {}; rename or exclude= one of them",
           catalog.path, quote(old_names[*other]), quote(old_names[i]),
           quote(catalog.full_name(entry)));
    }
  }
}

}  // namespace

Catalog rename(Catalog catalog, std::span<const RenameRule> rules) {
  Pieces old_names;
  old_names.reserve(catalog.size());
  for (const Entry& entry : catalog.entries) old_names.push_back(entry.name());

  std::vector<bool> is_renamed(catalog.size());
  Pieces starred;
  for (const RenameRule& rule : rules) {
    const Pieces from = split(rule.from, '*');
    const Pieces to = split(rule.to, '*');
    bool has_matched = false;
    for (uint32_t i = 0; i < catalog.size(); ++i) {
      if (!match(from, old_names[i], starred)) continue;
      has_matched = true;
      if (!is_renamed[i]) catalog.entries[i].rename(catalog.arena.keep(fill_in(to, starred)));
      is_renamed[i] = true;
    }
    if (!has_matched) refuse_unmatched(catalog, old_names, rule);
  }
  refuse_clashes(catalog, old_names);
  return catalog;
}

std::vector<Entry> removed_under_new_names(Catalog& catalog, const EditOptions& options) {
  std::vector<Entry> removed;
  if (catalog.filtered_out.empty()) return removed;
  std::set<std::pair<uint16_t, std::string_view>> taken;
  for (const Entry& entry : catalog.entries) taken.emplace(entry.component(), entry.name());
  Pieces starred;
  for (Entry entry : catalog.filtered_out) {
    if (entry.name().starts_with(options.strip))
      entry.rename(entry.name().substr(options.strip.size()));
    for (const RenameRule& rule : options.renames) {
      if (!match(split(rule.from, '*'), entry.name(), starred)) continue;
      entry.rename(catalog.arena.keep(fill_in(split(rule.to, '*'), starred)));
      break;
    }
    if (taken.emplace(entry.component(), entry.name()).second) removed.push_back(entry);
  }
  return removed;
}

}  // namespace stfs
