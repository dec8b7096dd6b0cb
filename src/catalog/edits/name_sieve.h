// Gives each name to the first rule that matches it, quickly even for a thousand rules.
//
// Each name has a Bloom filter of its runs of three characters. A rule is tried only on the names
// that have all the runs of its own literal text.
#pragma once

#include <bitset>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/function_ref.h"

namespace stfs {

class NameRuns {
 public:
  static NameRuns of_name(std::string_view name);
  // `pattern` is a glob, or has only stars.
  static NameRuns of_pattern(std::string_view pattern);

  bool include(const NameRuns& other) const { return (bits_ & other.bits_) == other.bits_; }

 private:
  void add(std::string_view text);

  std::bitset<512> bits_;
};

class NameSieve {
 public:
  NameSieve(size_t count, std::function<std::string(uint32_t)> name_of);

  struct Catch {
    std::vector<uint32_t> taken;      // The names that no earlier rule has matched.
    std::optional<uint32_t> example;  // Any name that matches, taken earlier or not.
  };
  Catch take(std::string_view pattern, FunctionRef<bool(const std::string&)> matches);
  Catch take(const std::string& glob);

  bool is_taken(uint32_t name) const { return is_taken_[name]; }

 private:
  std::function<std::string(uint32_t)> name_of_;
  std::vector<NameRuns> runs_;
  std::vector<bool> is_taken_;
};

}  // namespace stfs
