// The globs of include=, exclude= and view=.
#pragma once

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

  // As fnmatch, and with the ranges of numbers that `ls --layers` prints, such as {3..4}.
  bool matches(const std::string& glob, std::string name) const;

 private:
  locale_t utf8_ = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
  locale_t previous_ = uselocale(utf8_);
};

}  // namespace stfs
