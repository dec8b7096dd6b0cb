// The `-o` options that shape the tree. The mount and the command line share them.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "format/checkpoint.h"

namespace stfs {

struct Option {
  std::string name;
  std::optional<std::string> value;

  // These fail with EINVAL, naming the option.
  const std::string& required_value() const;
  bool as_flag() const;
  [[noreturn]] void reject_value(std::string_view expected) const;
};

// Commas separate options. A value holds one after a backslash, or inside double quotes around it.
std::vector<Option> split_options(std::string_view list);

struct TreeOptions {
  ReadOptions read;
  std::vector<std::string> include;
  std::vector<std::string> exclude;
  std::string strip;
  bool nested = false;
  std::optional<Dtype> dtype;

  // Returns false if the option is not one of these. Fails with EINVAL on a wrong value.
  bool apply(const Option& option);
};

}  // namespace stfs
