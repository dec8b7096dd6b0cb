#include "catalog/edits/name_pattern.h"

#include <cstring>

#include "base/text.h"

namespace stfs {
namespace {

using Texts = std::vector<std::string_view>;

// `literals` is a pattern, split at its stars. Each star but the last ends where the text after it
// first occurs, which leaves the most for the rest. So nothing is tried twice, and with memmem the
// time is linear.
bool match_stars(const Texts& literals, std::string_view name, Texts& stars) {
  stars.clear();
  if (literals.size() == 1) return name == literals[0];
  if (!name.starts_with(literals.front())) return false;
  name.remove_prefix(literals.front().size());
  if (!name.ends_with(literals.back())) return false;
  name.remove_suffix(literals.back().size());
  for (const std::string_view literal : std::span(literals).subspan(1, literals.size() - 2)) {
    const void* found = memmem(name.data(), name.size(), literal.data(), literal.size());
    if (found == nullptr) return false;
    stars.emplace_back(name.data(), static_cast<const char*>(found));
    name.remove_prefix(stars.back().size() + literal.size());
  }
  stars.push_back(name);
  return true;
}

}  // namespace

NamePattern::NamePattern(std::string_view text, Hash hash)
    : text_(text),
      has_number_(hash == Hash::is_number && text.find('#') != text.npos),
      literals_(split(text, '*')) {}

std::optional<NamePattern::Match> NamePattern::match(std::string_view name) const {
  Match found;
  if (!has_number_)
    return match_stars(literals_, name, found.stars) ? std::optional(std::move(found))
                                                     : std::nullopt;
  if (!name.ends_with(text_.substr(text_.find_last_of("*#") + 1))) return std::nullopt;
  for (const NumberInText& each : numbers_in(name)) {
    found.number = each.value;
    if (match_stars(split(with_number(text_, each.value), '*'), name, found.stars)) return found;
  }
  return std::nullopt;
}

std::string NamePattern::fill_in(const Match& match) const {
  std::string name;
  for (size_t i = 0; i < literals_.size(); ++i) {
    if (i > 0) name += match.stars[i - 1];
    has_number_ ? name += with_number(literals_[i], match.number.value_or(0))
                : name += literals_[i];
  }
  return name;
}

std::string with_number(std::string_view text, uint64_t number) {
  std::string filled;
  for (const char c : text) c == '#' ? filled += std::to_string(number) : filled += c;
  return filled;
}

}  // namespace stfs
