#include "catalog/edits.h"

#include "base/text.h"
#include "catalog/edits/globs.h"

namespace stfs {
namespace {

class Filters {
 public:
  explicit Filters(const EditOptions& options) : options_(options) {}

  bool keep(const std::string& name) const {
    return (options_.include.empty() || matches_any(options_.include, name)) &&
           !matches_any(options_.exclude, name);
  }

  // Nobody knows the names inside an object that cannot be read, so this errs towards keeping it.
  bool may_keep_part_of(const std::string& object) const {
    const auto may_reach_inside = [&](std::string_view glob) {
      const std::string_view literal = glob.substr(0, glob.find_first_of("*?[\\"));
      return literal.starts_with(object) || object.starts_with(literal);
    };
    return (options_.include.empty() || std::ranges::any_of(options_.include, may_reach_inside)) &&
           !matches_any(options_.exclude, object) && !matches_any(options_.exclude, object + '.');
  }

 private:
  bool matches_any(const std::vector<std::string>& globs, const std::string& name) const {
    return std::ranges::any_of(
        globs, [&](const std::string& glob) { return matcher_.matches(glob, name); });
  }

  const EditOptions& options_;
  GlobMatcher matcher_;
};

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
