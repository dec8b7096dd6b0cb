// One `-o` option as the user typed it.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace stfs {

struct Option {
  std::string name;
  std::optional<std::string> value;
  bool follows_address = false;  // So it may be the rest of a password or query that has a comma.

  [[noreturn]] void reject_as_unknown(std::string_view advice) const;

  // These fail with EINVAL, naming the option.
  const std::string& required_value() const;
  bool as_flag() const;
  [[noreturn]] void reject_value(std::string_view expected) const;
};

// Commas separate options. A value can hold a comma inside brackets or braces, after a backslash,
// or if the value is in double quotes.
std::vector<Option> split_options(std::string_view list);

}  // namespace stfs
