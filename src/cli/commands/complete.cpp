#include "base/unicode.h"
#include "cli/commands/commands.h"
#include "cli/commands/paths.h"
#include "io/remote/hub/local_cache.h"

namespace stfs {
namespace {

int offer(const Streams& streams, const std::vector<std::string>& words) {
  for (const std::string& word : words) {
    // A shell would show an unprintable word as it is, and once escaped the word
    // would name nothing.
    if (printable(word) == word) streams.out.write(word + '\n');
  }
  return status_fine;
}

}  // namespace

int run_complete(const Streams& streams, const Operand& model, std::string_view start) {
  const Tree tree(model.source, model.options());
  offer(streams, paths_starting_with(tree, start));
  return offer(streams, views_starting_with(tree, start));
}

int run_list_cached(const Streams& streams) {
  return offer(streams, cached_hub_models());
}

}  // namespace stfs
