#include "base/unicode.h"
#include "cli/commands/commands.h"
#include "cli/commands/paths.h"

namespace stfs {

int run_complete(const Streams& streams, const Operand& model, std::string_view start) {
  const Tree tree(model.source, model.options());
  for (const std::string& path : paths_starting_with(tree, start)) {
    // A shell would show it as it is, and once escaped it would name nothing.
    if (printable(path) == path) streams.out.write(path + '\n');
  }
  return status_fine;
}

}  // namespace stfs
