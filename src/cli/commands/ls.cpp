#include <fmt/core.h>

#include <array>
#include <string>
#include <vector>

#include "base/checked.h"
#include "base/layer_names.h"
#include "base/text.h"
#include "cli/commands/commands.h"
#include "cli/terminal/table.h"
#include "tree/generated/generated.h"
#include "tree/tree.h"

namespace stfs {
namespace {

std::vector<FoldedName> folded_names_of(const Model& model) {
  std::vector<FoldedName> names;
  names.reserve(model.catalog.size());
  for (const uint32_t i : model.hierarchy.tensors_in_order())
    names.push_back({model.hierarchy.path_of_tensor(i), i});
  return fold_layers(std::move(names), [&](uint32_t i) {
    return fmt::format("{}{}", code_of(model.catalog[i].dtype()),
                       bracketed(model.catalog[i].shape()));
  });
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
  const std::vector<FoldedName> names = folded_names_of(model);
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
