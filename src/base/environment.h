// What the system tells a process: its variables, the user's folders, and the kernel's small files.
#pragma once

#include <fcntl.h>
#include <pwd.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <string>

#include "base/descriptor.h"

namespace stfs {

// Empty if the variable is not set.
inline std::string environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

inline std::string home_of(const passwd* user) {
  return user != nullptr ? user->pw_dir : "/";
}

// Falls back on the user database, since mount(8) removes HOME.
inline std::string home_folder() {
  const std::string home = environment("HOME");
  return home.empty() ? home_of(getpwuid(getuid())) : home;
}

// Up to 4 KiB of a file such as those in /proc and /sys; empty if it cannot be read.
inline std::string read_small_file(const std::string& path) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  std::array<char, 4096> text;
  const ssize_t size = file ? read(file.get(), text.data(), text.size()) : 0;
  return {text.data(), static_cast<size_t>(std::max<ssize_t>(size, 0))};
}

}  // namespace stfs
