#include "base/layer_names.h"

#include <fmt/core.h>

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "base/text.h"

namespace stfs {
namespace {

bool is_layer_number(std::string_view text) {
  constexpr size_t most_digits = 18;
  if (text.starts_with('{')) return text.ends_with('}');
  return !text.empty() && text.size() <= most_digits && std::ranges::all_of(text, is_digit) &&
         (text[0] != '0' || text.size() == 1);
}

std::optional<LayerName> layer_at(std::string_view name, size_t start, size_t length) {
  const std::string_view word = name.substr(start, length);
  const std::optional<uint32_t> number = parse_integer<uint32_t>(word);
  if (!number || !is_layer_number(word)) return std::nullopt;
  return LayerName{name.substr(0, start - (start > 0)), *number, name.substr(start + word.size())};
}

std::optional<LayerName> dotted_layer_at(std::string_view name, size_t start) {
  return layer_at(name, start, name.find('.', start) - start);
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

// "7", "{0..29}", "{0..28..2}" or "{{0..3},7}".
std::string in_braces(std::vector<uint64_t> numbers) {
  std::ranges::sort(numbers);
  std::string text;
  size_t terms = 0;
  for (size_t first = 0; first < numbers.size(); ++terms) {
    size_t last = std::min(first + 1, numbers.size() - 1);
    const uint64_t step = numbers[last] - numbers[first];
    while (last + 1 < numbers.size() && numbers[last + 1] - numbers[last] == step) ++last;
    if (terms > 0) text += ',';
    const bool is_range = last - first >= 2 || (step == 1 && numbers.size() == 2);
    text += is_range ? fmt::format("{{{}..{}{}}}", numbers[first], numbers[last],
                                   step > 1 ? fmt::format("..{}", step) : "")
                     : std::to_string(numbers[first]);
    first = (is_range ? last : first) + 1;
  }
  return terms > 1 ? '{' + text + '}' : text;
}

// Names that agree but for one number.
struct Family {
  FoldedName folded;  // Its path is what follows the number.
  std::string head;
  std::vector<uint64_t> numbers;
};

// Folds the number of each name that has `later` more numbers after it.
std::vector<FoldedName> fold_once(const std::vector<FoldedName>& names,
                                  FunctionRef<std::string(uint32_t)> type_of, size_t later,
                                  bool& found_any) {
  std::vector<Family> families;
  std::unordered_map<std::string, size_t> by_key;
  for (const FoldedName& name : names) {
    std::vector<NamePart> numbers = parts_of(name.path);
    std::erase_if(numbers, [](const NamePart& part) { return !part.is_number; });
    const std::string_view number =
        later < numbers.size() ? numbers.rbegin()[static_cast<ptrdiff_t>(later)].text : "";
    found_any |= !number.empty();
    if (number.empty() || number.starts_with('{')) {
      families.push_back({name});
      continue;
    }
    const size_t start = number.data() - name.path.data();
    Family family{FoldedName{name.path.substr(start + number.size()), name.example, 0},
                  name.path.substr(0, start)};
    const auto [place, is_new] = by_key.emplace(
        fmt::format("{} {} {}{}", type_of(name.example), start, family.head, family.folded.path),
        families.size());
    if (is_new) families.push_back(std::move(family));
    families[place->second].numbers.push_back(std::stoull(std::string(number)));
    families[place->second].folded.count += name.count;
  }
  std::vector<FoldedName> folded;
  folded.reserve(families.size());
  for (Family& family : families) {
    family.folded.path.insert(0, family.head + in_braces(std::move(family.numbers)));
    folded.push_back(std::move(family.folded));
  }
  return folded;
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

std::optional<LayerName> layer_of_name(std::string_view name) {
  for (size_t start = 0; start < name.size();
       start = std::min(name.find('.', start), name.size()) + 1) {
    if (!is_digit(name[start])) continue;
    if (const std::optional<LayerName> layer = dotted_layer_at(name, start)) return layer;
  }
  return std::nullopt;
}

std::optional<LayerName> layer_in(std::string_view stack, std::string_view name) {
  if (stack.empty()) return dotted_layer_at(name, 0);
  if (!name.starts_with(stack) || !name.substr(stack.size()).starts_with('.')) return std::nullopt;
  return dotted_layer_at(name, stack.size() + 1);
}

std::optional<LayerName> layer_of_path(std::string_view path) {
  const std::vector<NamePart> parts = parts_of(path);
  const auto layer = std::ranges::find_if(parts, &NamePart::is_number);
  if (layer == parts.end()) return std::nullopt;
  return layer_at(path, layer->text.data() - path.data(), layer->text.size());
}

std::vector<FoldedName> fold_layers(std::vector<FoldedName> names,
                                    FunctionRef<std::string(uint32_t)> type_of) {
  bool found_any = true;
  for (size_t later = 0; std::exchange(found_any, false); ++later)
    names = fold_once(names, type_of, later, found_any);
  return names;
}

}  // namespace stfs
