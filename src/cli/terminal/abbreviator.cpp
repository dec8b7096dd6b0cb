#include "cli/terminal/abbreviator.h"

#include <algorithm>
#include <span>

#include "base/layer_names.h"
#include "base/unicode.h"
#include "cli/terminal/output.h"

namespace stfs {
namespace {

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

void Abbreviator::add(std::string_view name) {
  shortened_.try_emplace(std::string(name));
  const std::vector<NamePart> parts = parts_of(name);
  if (patterns_.size() == most_patterns || parts.size() > most_words) return;
  const auto [place, is_new] = patterns_.try_emplace(pattern_of(parts, "#"));
  if (!is_new) return;
  for (const NamePart& part : parts)
    place->second.words.emplace_back(part.is_number ? "#" : part.text);
  words_.insert(place->second.words.begin(), place->second.words.end());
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

// A word loses its end, since "gate_proj" and "down_proj" differ at the start. But it loses its
// middle if another word starts in the same way, as "exp_avg" and "exp_avg_sq" do.
std::string Abbreviator::cut_word(std::string_view word, size_t width) const {
  std::string cut = stfs::shorten(word, width, width - 1);
  const std::string_view start = std::string_view(cut).substr(0, cut.find("…"));
  for (auto other = words_.lower_bound(start); other != words_.end() && other->starts_with(start);
       ++other) {
    if (*other != word) return stfs::shorten(word, width, (width - 1) / 2);
  }
  return cut;
}

std::string Abbreviator::by_words(std::string_view name, size_t width) {
  if (display_width(name) <= width) return std::string(name);
  std::vector<NamePart> parts = parts_of(name);
  const auto found = patterns_.find(pattern_of(parts, "#"));
  if (found == patterns_.end()) return stfs::shorten(name, width);
  Pattern& pattern = found->second;
  if (pattern.is_needed.empty()) pattern.is_needed = needed_words(pattern);

  std::vector<bool> is_kept(parts.size(), true);
  for (size_t i = 0; i < parts.size() && display_width(join_kept(parts, is_kept)) > width; ++i)
    is_kept[i] = pattern.is_needed[i];

  // Then the longest words are cut.
  const std::vector<NamePart> whole = parts;
  std::vector<std::string> cut_words(parts.size());
  const auto length_of = [&](const NamePart& part) {
    return part.is_number || !is_kept[&part - parts.data()] ? 0 : display_width(part.text);
  };
  while (display_width(join_kept(parts, is_kept)) > width) {
    NamePart& longest = *std::ranges::max_element(parts, {}, length_of);
    const size_t length = length_of(longest);
    if (length <= narrowest_word) break;
    const size_t i = &longest - parts.data();
    longest.text = cut_words[i] = cut_word(whole[i].text, std::min(length - 1, width));
    if (&longest != &parts.back() && longest.text.ends_with("…")) longest.separator = "";
  }
  return stfs::shorten(join_kept(parts, is_kept), width);
}

// Names that come out alike try again with their ends, then with their starts, and then stay whole.
void Abbreviator::shorten_all(size_t width) {
  width_ = width;
  for (auto& [name, text] : shortened_) text = by_words(name, width);
  for (size_t attempt = 0;; ++attempt) {
    std::map<std::string, size_t> uses;
    for (const auto& [name, text] : shortened_) ++uses[text];
    if (uses.size() == shortened_.size()) return;
    for (auto& [name, text] : shortened_) {
      if (uses[text] == 1) continue;
      text = attempt < 2 ? stfs::shorten(name, width, attempt == 0 ? 0 : width - 1) : name;
    }
  }
}

const std::string& Abbreviator::shorten(const std::string& name, size_t width) {
  if (width != width_) shorten_all(width);
  return shortened_.at(name);
}

}  // namespace stfs
