#include "cli/commands/commands.h"

#include <cstdio>

#include "base/error.h"
#include "base/text.h"
#include "base/unicode.h"
#include "options/table.h"

namespace stfs {

TreeOptions Operand::options() const {
  Options options;
  for (const std::string& list : option_lists) {
    for (const Option& option : split_options(list)) {
      if (apply_option(options, option, OptionScope::tree)) continue;
      fail(EINVAL, "unknown option {}; see --help", quote(option.name));
    }
  }
  return options.tree;
}

void Streams::warn_about(const Catalog& catalog) const {
  // A warning that cannot be written is no reason to stop.
  for (const Finding& finding : catalog.findings) {
    dprintf(messages, "safetensors-fs: warning: %s\n", printable(finding.as_warning()).c_str());
  }
}

}  // namespace stfs
