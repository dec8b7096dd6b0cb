// Where readers report what is wrong with a model, so that `partial` is decided in one place.
#pragma once

#include <fmt/core.h>

#include <map>
#include <string>
#include <vector>

namespace stfs {

// Ends each warning that would have refused the model without `partial`.
inline constexpr std::string_view damage_mark = " (skipped by -o partial)";

class Findings {
 public:
  Findings(std::vector<std::string>& warnings, bool partial)
      : warnings_(warnings), partial_(partial) {}

  // Something odd that does no harm. A message that recurs is given only so many times.
  template <class... Args>
  void warn(fmt::format_string<Args...> format, Args&&... args) {
    add_warning(format, fmt::make_format_args(args...));
  }

  // Something that refuses the model, with EINVAL. With `partial` it is a warning instead, and the
  // caller goes on without the damaged part.
  template <class... Args>
  void damage(fmt::format_string<Args...> format, Args&&... args) {
    add_damage(fmt::vformat(format, fmt::make_format_args(args...)));
  }

  bool saw_damage() const { return saw_damage_; }

 private:
  void add_warning(fmt::string_view format, fmt::format_args args);
  void add_damage(const std::string& message);

  std::vector<std::string>& warnings_;
  bool partial_;
  bool saw_damage_ = false;
  std::map<const char*, size_t> uses_of_format_;
};

}  // namespace stfs
