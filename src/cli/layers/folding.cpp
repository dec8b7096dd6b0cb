#include "cli/layers/folding.h"

#include <fmt/core.h>

#include <unordered_map>

#include "base/text.h"
#include "cli/terminal/name_parts.h"

namespace stfs {
namespace {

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
std::vector<FoldedName> fold_once(const Catalog& catalog, const std::vector<FoldedName>& names,
                                  size_t later, bool& found_any) {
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
    const Entry& entry = catalog[name.example];
    Family family{FoldedName{name.path.substr(start + number.size()), name.example, 0},
                  name.path.substr(0, start)};
    const auto [place, is_new] =
        by_key.emplace(fmt::format("{}{}{} {}{}", code_of(entry.dtype()), bracketed(entry.shape()),
                                   start, family.head, family.folded.path),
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

// Experts fold before their layers do, so two layers fold only if they have the same experts.
std::vector<FoldedName> fold_layers(const Model& model) {
  std::vector<FoldedName> names;
  names.reserve(model.catalog.size());
  for (const uint32_t i : model.hierarchy.tensors_in_order())
    names.push_back({model.hierarchy.path_of_tensor(i), i, 1});
  bool found_any = true;
  for (size_t later = 0; std::exchange(found_any, false); ++later)
    names = fold_once(model.catalog, names, later, found_any);
  return names;
}

}  // namespace stfs
