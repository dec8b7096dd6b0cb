#include "cli/terminal/name_parts.h"

#include <algorithm>
#include <span>

#include "base/text.h"
#include "base/unicode.h"
#include "cli/terminal/output.h"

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

// Each pattern is compared with every other, once for each of its words.
constexpr size_t most_patterns = 500;
constexpr size_t most_words = 32;
constexpr size_t narrowest_word = 4;

// Whether `other` fits the words that are kept, where a gap stands for one word or more.
bool could_be(std::span<const std::string> words, const std::vector<bool>& is_kept,
              std::span<const std::string> other) {
  uint64_t reached = 1;  // Bit n: the words so far fit the first n of `other`.
  for (size_t i = 0; i < words.size() && reached != 0; ++i) {
    uint64_t next = 0;
    for (size_t n = 0; is_kept[i] && n < other.size(); ++n) {
      if ((reached >> n & 1) != 0 && other[n] == words[i]) next |= uint64_t{2} << n;
    }
    const bool is_in_gap = i > 0 && !is_kept[i - 1];
    reached = is_kept[i] ? next : is_in_gap ? reached : -(reached & -reached) << 1;
  }
  return (reached >> other.size() & 1) != 0;
}

// An ellipsis stands for words and the separators round them.
std::string join_kept(std::span<const NamePart> parts, const std::vector<bool>& is_kept) {
  std::string text;
  for (size_t i = 0; i < parts.size(); ++i) {
    if (is_kept[i]) {
      text += parts[i].text;
      if (i + 1 < parts.size() && is_kept[i + 1]) text += parts[i].separator;
    } else if (!text.ends_with("…")) {
      text += "…";
    }
  }
  return text;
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

void Abbreviator::add(std::string_view name) {
  const std::vector<NamePart> parts = parts_of(name);
  if (patterns_.size() == most_patterns || parts.size() > most_words) return;
  const auto [place, is_new] = patterns_.try_emplace(pattern_of(parts, "#"));
  if (!is_new) return;
  for (const NamePart& part : parts)
    place->second.words.emplace_back(part.is_number ? "#" : part.text);
}

// The last word but one says what the tensor is, even if it is alone in its table.
std::vector<bool> Abbreviator::needed_words(const Pattern& pattern) const {
  const std::vector<std::string>& words = pattern.words;
  std::vector<bool> is_kept(words.size(), true);
  for (size_t i = 0; i < words.size() && words.size() > 1; ++i) {
    if (words[i] == "#" || i + 2 == words.size()) continue;
    is_kept[i] = false;
    is_kept[i] = std::ranges::any_of(patterns_, [&](const auto& other) {
      return &other.second != &pattern && could_be(words, is_kept, other.second.words);
    });
  }
  return is_kept;
}

std::string Abbreviator::shorten(std::string_view name, size_t width) {
  if (display_width(name) <= width) return std::string(name);
  std::vector<NamePart> parts = parts_of(name);
  const auto found = patterns_.find(pattern_of(parts, "#"));
  if (found == patterns_.end()) return stfs::shorten(name, width);
  Pattern& pattern = found->second;
  if (pattern.is_needed.empty()) pattern.is_needed = needed_words(pattern);

  std::vector<bool> is_kept(parts.size(), true);
  for (size_t i = 0; i < parts.size() && display_width(join_kept(parts, is_kept)) > width; ++i)
    is_kept[i] = pattern.is_needed[i];

  // Then the longest words lose their ends, since "gate_proj" and "down_proj" differ at the start.
  std::vector<std::string> cut_words(parts.size());
  const auto length_of = [&](const NamePart& part) {
    return part.is_number || !is_kept[&part - parts.data()] ? 0 : display_width(part.text);
  };
  while (display_width(join_kept(parts, is_kept)) > width) {
    NamePart& longest = *std::ranges::max_element(parts, {}, length_of);
    const size_t length = length_of(longest);
    if (length <= narrowest_word) break;
    const size_t left = std::min(length - 1, width);
    longest.text = cut_words[&longest - parts.data()] = stfs::shorten(longest.text, left, left - 1);
    if (&longest != &parts.back()) longest.separator = "";
  }
  return stfs::shorten(join_kept(parts, is_kept), width);
}

}  // namespace stfs
