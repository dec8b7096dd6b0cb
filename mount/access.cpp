#include "mount/access.h"

#include <unistd.h>

#include <charconv>
#include <cstdlib>
#include <cstring>

namespace stfs {
namespace {

// Only root can have been started by sudo on someone's behalf.
uint32_t behind_sudo(const char* variable, uint32_t otherwise) {
  const char* text = geteuid() == 0 ? std::getenv(variable) : nullptr;
  if (text == nullptr) return otherwise;
  uint32_t id = 0;
  const auto [end, error] = std::from_chars(text, text + std::strlen(text), id);
  return error == std::errc() && *end == '\0' ? id : otherwise;
}

}  // namespace

Access decide_access(const Options& options, bool sources_are_public) {
  return {options.uid.value_or(behind_sudo("SUDO_UID", getuid())),
          options.gid.value_or(behind_sudo("SUDO_GID", getgid())),
          options.umask.value_or(sources_are_public ? 022 : 077)};
}

}  // namespace stfs
