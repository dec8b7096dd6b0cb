// Where readers report what is wrong with a model, so that `partial` is decided in one place.
#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "base/error.h"

namespace stfs {

enum class Severity : uint8_t {
  warning,   // Something odd, but every tensor of the files that were read is shown.
  omission,  // A file that was read holds sound tensors that cannot be shown.
  damage,    // Without `partial`, this would have refused the model.
};

struct Finding {
  Severity severity;
  std::string text;

  // For a user who is shown the model all the same.
  std::string as_warning() const;
};

bool has_finding(std::span<const Finding> findings, Severity severity);

// A tensor is sound, but we cannot show it. Whoever catches this reports an omission.
class Unsupported : public Error {
 public:
  explicit Unsupported(const std::string& message) : Error(ENOTSUP, message) {}
};

template <class... Args>
[[noreturn]] void fail_unsupported(fmt::format_string<Args...> format, Args&&... args) {
  throw Unsupported(fmt::vformat(format, fmt::make_format_args(args...)));
}

// Adds findings to a list. A message that recurs is listed only so many times.
class Findings {
 public:
  Findings(std::vector<Finding>& list, bool partial) : list_(list), partial_(partial) {}

  template <class... Args>
  void warn(fmt::format_string<Args...> format, Args&&... args) {
    add(Severity::warning, format, fmt::make_format_args(args...));
  }

  template <class... Args>
  void omit(fmt::format_string<Args...> format, Args&&... args) {
    add(Severity::omission, format, fmt::make_format_args(args...));
  }

  // Throws Damage. With `partial` it returns, and the caller goes on without the damaged part.
  template <class... Args>
  void damage(fmt::format_string<Args...> format, Args&&... args) {
    add(Severity::damage, format, fmt::make_format_args(args...));
  }

  bool saw_damage() const { return has_finding(list_, Severity::damage); }

 private:
  void add(Severity severity, fmt::string_view format, fmt::format_args args);

  std::vector<Finding>& list_;
  bool partial_;
  std::map<const char*, size_t> uses_of_format_;
};

}  // namespace stfs
