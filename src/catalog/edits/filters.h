// Tells which full names include= and exclude= keep.
#pragma once

#include "catalog/edits/globs.h"
#include "catalog/options.h"

namespace stfs {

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
      const std::string_view literal = glob.substr(0, glob.find_first_of("*?[{\\"));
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

}  // namespace stfs
