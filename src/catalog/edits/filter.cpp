#include "catalog/edits.h"

#include "base/text.h"
#include "catalog/edits/filters.h"
#include "catalog/edits/name_sieve.h"

namespace stfs {
namespace {

void excuse_omissions(Catalog& catalog, const Filters& filters) {
  for (Finding& finding : catalog.findings) {
    if (finding.severity != Severity::omission || finding.subjects.empty()) continue;
    const std::string& component = catalog.components[finding.component].path;
    const auto is_wanted = [&](const std::string& subject) {
      const std::string name =
          component.empty() ? subject : fmt::format("{}/{}", component, subject);
      return name.ends_with('.') ? filters.may_keep_part_of(name.substr(0, name.size() - 1))
                                 : filters.keep(name);
    };
    if (std::ranges::none_of(finding.subjects, is_wanted)) finding.severity = Severity::warning;
  }
}

// The names of what cannot be shown, which a filter may be meant to excuse.
std::vector<std::string> subjects_of_findings(const Catalog& catalog) {
  std::vector<std::string> names;
  for (const Finding& finding : catalog.findings) {
    const std::string& component = catalog.components[finding.component].path;
    for (const std::string& subject : finding.subjects) {
      names.push_back(component.empty() ? subject : fmt::format("{}/{}", component, subject));
      if (subject.ends_with('.')) names.push_back(names.back().substr(0, names.back().size() - 1));
    }
  }
  return names;
}

// For each tensor, whether one of the globs matches it.
std::vector<bool> match_any(Catalog& catalog, std::string_view option,
                            std::span<const std::string> globs, bool warns) {
  std::vector<bool> is_matched(catalog.size());
  if (globs.empty()) return is_matched;
  const std::vector<std::string> subjects = subjects_of_findings(catalog);
  NameSieve sieve(catalog.size() + subjects.size(), [&](uint32_t i) {
    return i < catalog.size() ? catalog.full_name(catalog[i]) : subjects[i - catalog.size()];
  });
  Findings findings(catalog.findings, false);
  size_t idle_count = 0;
  for (const std::string& glob : globs) {
    // A mistyped exclude= would otherwise export what it was meant to keep out.
    if (sieve.take(glob).example || !warns) continue;
    findings.warn("{}: {}={} matches no tensor; a glob must match a whole name{}", catalog.path,
                  option, glob,
                  idle_count++ < catalog.most_suggestions() ? catalog.suggest_name(glob) : "");
  }
  for (uint32_t i = 0; i < catalog.size(); ++i) is_matched[i] = sieve.is_taken(i);
  return is_matched;
}

}  // namespace

Catalog filter(Catalog catalog, const EditOptions& options) {
  const bool warns = !options.is_for_companion;
  const std::vector<bool> is_included = match_any(catalog, "include", options.include, warns);
  const std::vector<bool> is_excluded = match_any(catalog, "exclude", options.exclude, warns);
  std::erase_if(catalog.entries, [&](const Entry& entry) {
    const size_t i = &entry - catalog.entries.data();
    if ((options.include.empty() || is_included[i]) && !is_excluded[i]) return false;
    catalog.filtered_out.push_back(entry);
    return true;
  });
  if (catalog.size() == 0) {
    const std::vector<Entry>& all = catalog.filtered_out;
    fail(EINVAL, "{}: include= and exclude= keep none of its {}; a glob must match a whole name{}",
         catalog.path, plural(all.size(), "tensor"),
         all.empty() ? "" : ", such as " + quote(catalog.full_name(all[0])));
  }
  excuse_omissions(catalog, Filters(options));
  return catalog;
}

}  // namespace stfs
