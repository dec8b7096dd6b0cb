#include <array>

#include "base/checked.h"
#include "base/text.h"
#include "cli/commands/commands.h"
#include "cli/commands/copy.h"
#include "cli/terminal/table.h"
#include "tree/tree.h"

namespace stfs {

int run_ls(const Streams& streams, const Operand& model, bool as_json) {
  const Tree tree = model.load(streams.messages);
  const Catalog& catalog = tree.catalog();
  streams.warn_about(catalog.findings);
  if (as_json) {
    copy(*tree.open(Tree::root, ".model/tensors.json").content, streams.out);
    return status_fine;
  }

  constexpr std::array<Column, 6> columns{{{"tensor", ColumnKind::text},
                                           {"dtype", ColumnKind::label},
                                           {"shape", ColumnKind::text},
                                           {"params", ColumnKind::number},
                                           {"size", ColumnKind::number},
                                           {"tied to", ColumnKind::text}}};
  const Hierarchy& hierarchy = tree.model().hierarchy;
  print_table(streams.out, columns, catalog.size(), [&](size_t number) {
    const uint32_t i = hierarchy.tensors_in_order()[number];
    const Entry& entry = catalog[i];
    return Row{{hierarchy.path_of_tensor(i), std::string(code_of(entry.dtype())),
                bracketed(entry.shape()), human_count(entry.count()), human_bytes(entry.bytes()),
                std::string(tree.model().tied_to(i).value_or(""))}};
  });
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
