#include <array>

#include "base/text.h"
#include "cli/commands/commands.h"
#include "cli/commands/copy.h"
#include "cli/terminal/table.h"
#include "tree/tree.h"

namespace stfs {

int run_ls(const Streams& streams, const Operand& model, bool as_json) {
  const Tree tree(model.source, model.options());
  const Catalog& catalog = tree.catalog();
  streams.warn_about(catalog);
  if (as_json) {
    copy(*tree.open(Tree::root, ".model/tensors.json").content, streams.out);
    return status_fine;
  }

  constexpr std::array<Column, 5> columns{{{"tensor", ColumnKind::text},
                                           {"dtype", ColumnKind::label},
                                           {"shape", ColumnKind::text},
                                           {"params", ColumnKind::number},
                                           {"size", ColumnKind::number}}};
  const Hierarchy& hierarchy = tree.model().hierarchy;
  print_table(streams.out, columns, catalog.size(), [&](size_t number) {
    const uint32_t i = hierarchy.tensors_in_order()[number];
    const Entry& entry = catalog[i];
    return Row{{hierarchy.path_of_tensor(i), std::string(code_of(entry.dtype())),
                bracketed(entry.shape()), human_count(entry.count()), human_bytes(entry.bytes())}};
  });
  streams.out.write(streams.out.terminal().paint(Style::bold, tree.totals().summary()) + '\n');
  return status_fine;
}

}  // namespace stfs
