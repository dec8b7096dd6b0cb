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

}  // namespace

Catalog filter(Catalog catalog, const EditOptions& options) {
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
