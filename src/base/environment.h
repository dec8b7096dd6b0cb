// The environment's variables, and the user's folders.
#pragma once

#include <pwd.h>
#include <unistd.h>

#include <cstdlib>
#include <string>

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

}  // namespace stfs
