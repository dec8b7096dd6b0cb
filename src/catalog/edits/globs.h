// The globs of include=, exclude= and view=.
#pragma once

#include <fnmatch.h>

#include <algorithm>
#include <clocale>
#include <string>

namespace stfs {

// While a matcher lives, `?` and `[...]` match whole UTF-8 characters on this thread,
// whatever the locale.
class GlobMatcher {
 public:
  GlobMatcher() = default;
  GlobMatcher(const GlobMatcher&) = delete;
  GlobMatcher& operator=(const GlobMatcher&) = delete;
  ~GlobMatcher() {
    uselocale(previous_);
    if (utf8_ != nullptr) freelocale(utf8_);
  }

  bool matches(const std::string& glob, std::string name) const {
    std::ranges::replace(name, '\0', '\1');  // fnmatch would stop there.
    return fnmatch(glob.c_str(), name.c_str(), 0) == 0;
  }

 private:
  locale_t utf8_ = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
  locale_t previous_ = uselocale(utf8_);
};

}  // namespace stfs
