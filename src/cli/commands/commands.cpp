#include "cli/commands/commands.h"

#include <cstdio>

#include "base/error.h"
#include "base/text.h"
#include "base/unicode.h"

namespace stfs {
namespace {

// Accepted, so that one list of options serves both programs.
bool concerns_only_mounts(std::string_view name) {
  return is_one_of(name, {"direct_io", "gpu", "allow_other", "auto_unmount", "uid", "gid", "umask",
                          "debug"}) ||
         is_one_of(name,
                   {"ro", "rw", "defaults", "auto", "noauto", "nofail", "_netdev", "user", "users",
                    "relatime", "noatime", "dev", "nodev", "suid", "nosuid", "exec", "noexec"}) ||
         name.starts_with("x-");
}

}  // namespace

TreeOptions Operand::options() const {
  TreeOptions options;
  for (const std::string& list : option_lists) {
    for (const Option& option : split_options(list)) {
      if (options.apply(option) || concerns_only_mounts(option.name)) continue;
      fail(EINVAL, "unknown option {}; see --help", quote(option.name));
    }
  }
  return options;
}

void Streams::warn_about(const Checkpoint& checkpoint) const {
  // A warning that cannot be written is no reason to stop.
  for (const std::string& warning : checkpoint.warnings) {
    dprintf(messages, "safetensors-fs: warning: %s\n", printable(warning).c_str());
  }
}

}  // namespace stfs
