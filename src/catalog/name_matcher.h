// Finds a stored tensor from the name that it has in a running model. The two differ by the
// prefixes and renames that loaders apply, which are tables in name_matcher.cpp. An ending alone
// never matches: two towers of one model share their endings and their shapes.
#pragma once

#include <cstdint>
#include <string>
#include <unordered_map>
#include <vector>

namespace stfs {

class NameMatcher {
 public:
  // With `underscores`, dots and underscores count as the same.
  enum class Separators { dots, underscores };

  explicit NameMatcher(Separators separators = Separators::dots) : separators_(separators) {}

  // A stored name, and the number by which `find` gives it.
  void add(std::string_view name, uint32_t number);

  // The tensors of exactly this name; or else those under any of its other spellings. More than
  // one means that the name is ambiguous.
  std::vector<uint32_t> find(std::string_view name) const;

 private:
  std::string spelled(std::string_view name) const;
  std::vector<std::string> renamings_of(const std::string& name) const;

  Separators separators_;
  std::unordered_multimap<std::string, uint32_t> numbers_;
};

}  // namespace stfs
