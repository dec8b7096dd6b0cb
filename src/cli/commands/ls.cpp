#include <fmt/core.h>

#include <array>
#include <string>
#include <unordered_map>
#include <vector>

#include "base/checked.h"
#include "base/text.h"
#include "cli/commands/commands.h"
#include "cli/terminal/name_parts.h"
#include "cli/terminal/table.h"
#include "tree/generated/generated.h"
#include "tree/tree.h"

namespace stfs {
namespace {

// Tensors of one dtype and shape.
struct FoldedName {
  std::string path;  // Such as "layers.{0..29}.weight". A shell expands it to exactly their paths.
  uint32_t example;
  uint64_t count;
};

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

// In the order in which the listing meets each folded name's first tensor.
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

void list_tensors(Output& out, const Model& model) {
  constexpr std::array<Column, 6> columns{{{"tensor", ColumnKind::name},
                                           {"dtype", ColumnKind::label},
                                           {"shape", ColumnKind::text},
                                           {"params", ColumnKind::number},
                                           {"size", ColumnKind::number},
                                           {"tied to", ColumnKind::name}}};
  print_table(out, columns, model.catalog.size(), [&](size_t number) {
    const uint32_t i = model.hierarchy.tensors_in_order()[number];
    const Entry& entry = model.catalog[i];
    return Row{{model.hierarchy.path_of_tensor(i), std::string(code_of(entry.dtype())),
                bracketed(entry.shape()), human_count(entry.count()), human_bytes(entry.bytes()),
                std::string(model.tied_to(i).value_or(""))}};
  });
}

void list_layers(Output& out, const Model& model) {
  constexpr std::array<Column, 5> columns{{{"tensors", ColumnKind::name},
                                           {"dtype", ColumnKind::label},
                                           {"shape", ColumnKind::text},
                                           {"size", ColumnKind::number},
                                           {"share", ColumnKind::number}}};
  const std::vector<FoldedName> names = fold_layers(model);
  const auto total = static_cast<double>(std::max<uint64_t>(model.totals.bytes, 1));
  print_table(out, columns, names.size(), [&](size_t i) {
    const Entry& entry = model.catalog[names[i].example];
    const uint64_t bytes = checked_multiply(entry.bytes(), names[i].count).value_or(max_size);
    return Row{{names[i].path, std::string(code_of(entry.dtype())), bracketed(entry.shape()),
                human_bytes(bytes),
                fmt::format("{:.1f}%", 100 * static_cast<double>(bytes) / total)}};
  });
}

}  // namespace

int run_ls(const Streams& streams, const Operand& model, Form form) {
  const Tree tree = model.load(streams.messages);
  const Catalog& catalog = tree.catalog();
  streams.warn_about(catalog.findings);
  if (form == Form::json) {
    copy(*tree.open(Tree::root, ".model/tensors.json").content, streams.out);
    return status_fine;
  }
  (form == Form::layers ? list_layers : list_tensors)(streams.out, tree.model());
  if (const Ties& ties = tree.model().ties.get(); !ties.empty()) {
    uint64_t bytes = 0;
    for (const auto& [later, first] : ties)
      bytes = checked_add(bytes, catalog[later].bytes()).value_or(max_size);
    streams.out.write(
        fmt::format("The total counts {} again ({}); -o tied=once exports each once.\n",
                    plural(ties.size(), "tied tensor"), human_bytes(bytes)));
  }
  if (const std::string hint = tree.model().dequantise_hint(); !hint.empty())
    streams.out.write(hint + '\n');
  streams.out.write(streams.out.terminal().paint(Style::bold, tree.totals().summary()) + '\n');
  return status_fine;
}

}  // namespace stfs
