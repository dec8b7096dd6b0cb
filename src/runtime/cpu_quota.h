// How much processor time a container gives this process.
#pragma once

#include <cstddef>
#include <optional>
#include <string>

namespace stfs {

// In cores, rounded up: the tightest limit of the process's cgroups, version 1 or 2, and of those
// above them. Nothing if there is none. `root` is put before /proc and /sys, for tests.
std::optional<size_t> cpu_quota(const std::string& root = "");

}  // namespace stfs
