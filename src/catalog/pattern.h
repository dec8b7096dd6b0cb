// A regular expression from a config, in Python's syntax.
#pragma once

#include <memory>
#include <string>

namespace stfs {

class Pattern {
 public:
  Pattern() = default;
  // `what` starts the messages of Damage, which a wrong pattern or an endless match throws.
  Pattern(std::string_view text, std::string what);

  // The backtracking that all patterns together may do for one name, beyond a little for each.
  struct Allowance {
    uint32_t steps = 140'000;
  };

  // As Python's re.match: from the start of the name.
  bool matches(std::string_view name, Allowance& allowance) const;

 private:
  std::string what_;
  std::shared_ptr<void> code_;
};

}  // namespace stfs
