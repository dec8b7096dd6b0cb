// Whether a file is open to all users, so that showing it to them gives nothing away.
#pragma once

#include <sys/stat.h>

#include <filesystem>

namespace stfs {

// By its mode and its access list. `status` is that of the open file `fd`.
bool everyone_can_read(int fd, const struct stat& status);

// By the modes and access lists of the folders above an absolute path.
bool everyone_can_reach(std::filesystem::path path);

}  // namespace stfs
