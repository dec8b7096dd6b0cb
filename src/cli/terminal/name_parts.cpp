#include "cli/terminal/name_parts.h"

#include <algorithm>

#include "base/text.h"

namespace stfs {
namespace {

bool is_layer_number(std::string_view text) {
  constexpr size_t most_digits = 18;
  if (text.starts_with('{')) return text.ends_with('}');
  return !text.empty() && text.size() <= most_digits && std::ranges::all_of(text, is_digit) &&
         (text[0] != '0' || text.size() == 1);
}

std::vector<NamePart> divide(std::string_view name, std::string_view separators) {
  std::vector<NamePart> parts;
  size_t start = 0;
  int depth = 0;
  for (size_t i = 0; i <= name.size(); ++i) {
    if (i < name.size()) depth += name[i] == '{' ? 1 : name[i] == '}' && depth > 0 ? -1 : 0;
    if (i < name.size() && (depth > 0 || separators.find(name[i]) == separators.npos)) continue;
    const std::string_view text = name.substr(start, i - start);
    parts.push_back({text, name.substr(i, 1), is_layer_number(text)});
    start = i + 1;
  }
  return parts;
}

}  // namespace

std::vector<NamePart> parts_of(std::string_view name) {
  std::vector<NamePart> parts;
  for (const NamePart& part : divide(name, "./")) {
    std::vector<NamePart> words = divide(part.text, "_");
    if (words.size() < 3 || std::none_of(words.begin() + 1, words.end() - 1,
                                         [](const NamePart& word) { return word.is_number; })) {
      words = {part};
    }
    words.back().separator = part.separator;
    parts.insert(parts.end(), words.begin(), words.end());
  }
  return parts;
}

std::string pattern_of(const std::vector<NamePart>& parts, std::string_view stand_in) {
  std::string pattern;
  for (const NamePart& part : parts)
    pattern.append(part.is_number ? stand_in : part.text).append(part.separator);
  return pattern;
}

}  // namespace stfs
