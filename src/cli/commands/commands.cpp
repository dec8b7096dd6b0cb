#include "cli/commands/commands.h"

#include <cstdio>

#include "base/unicode.h"
#include "io/remote/progress.h"
#include "options/table.h"

namespace stfs {

TreeOptions Operand::options() const {
  return parse_tree_options(option_lists);
}

Tree Operand::load(int progress_fd) const {
  const FetchProgress progress(progress_fd);
  return {source, options()};
}

Tree Operand::load_verified(const Streams& streams, bool judges_values) const {
  const FetchProgress progress(streams.messages);
  TreeOptions verifying = options();
  verifying.edit.judges_values = judges_values;
  verifying.read.on_wrong_download = [&streams](const std::string& text) { streams.warn(text); };
  return {source, verifying};
}

// A warning that cannot be written is no reason to stop.
void Streams::warn(std::string_view text) const {
  dprintf(messages, "safetensors-fs: warning: %s\n", printable(text).c_str());
}

void Streams::warn_about(std::span<const Finding> findings) const {
  for (const Finding& finding : findings) warn(finding.as_warning());
}

}  // namespace stfs
