#include "catalog/edits.h"

#include "base/text.h"
#include "catalog/edits/filters.h"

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

// A mistyped exclude= would otherwise export what it was meant to keep out.
void warn_of_idle_globs(Catalog& catalog, const EditOptions& options) {
  const GlobMatcher matcher;
  std::vector<std::string> names;
  for (const Entry& entry : catalog.entries) names.push_back(catalog.full_name(entry));
  for (const Finding& finding : catalog.findings) {
    const std::string& component = catalog.components[finding.component].path;
    for (const std::string& subject : finding.subjects) {
      names.push_back(component.empty() ? subject : fmt::format("{}/{}", component, subject));
      if (subject.ends_with('.')) names.push_back(names.back().substr(0, names.back().size() - 1));
    }
  }
  Findings findings(catalog.findings, false);
  constexpr size_t most_suggestions = 20;  // Each takes a pass over all names.
  size_t idle_count = 0;
  for (const auto& [option, globs] :
       {std::pair{"include", &options.include}, {"exclude", &options.exclude}}) {
    for (const std::string& glob : *globs) {
      if (std::ranges::any_of(names,
                              [&](const std::string& name) { return matcher.matches(glob, name); }))
        continue;
      findings.warn("{}: {}={} matches no tensor; a glob must match a whole name{}", catalog.path,
                    option, glob,
                    ++idle_count <= most_suggestions ? catalog.suggest_name(glob) : "");
    }
  }
}

}  // namespace

Catalog filter(Catalog catalog, const EditOptions& options) {
  if (!options.is_for_companion) warn_of_idle_globs(catalog, options);
  const Filters filters(options);
  std::erase_if(catalog.entries, [&](const Entry& entry) {
    if (filters.keep(catalog.full_name(entry))) return false;
    catalog.filtered_out.push_back(entry);
    return true;
  });
  if (catalog.size() == 0) {
    const std::vector<Entry>& all = catalog.filtered_out;
    fail(EINVAL, "{}: include= and exclude= keep none of its {}; a glob must match a whole name{}",
         catalog.path, plural(all.size(), "tensor"),
         all.empty() ? "" : ", such as " + quote(catalog.full_name(all[0])));
  }
  excuse_omissions(catalog, filters);
  return catalog;
}

}  // namespace stfs
