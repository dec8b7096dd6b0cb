// A mount's life, from mounting to unmounting.
#pragma once

#include <functional>

#include "mount/command_line.h"
#include "mount/mountpoint.h"
#include "tree/tree.h"

namespace stfs {

inline constexpr int status_usage = 1;
inline constexpr int status_mount_failure = 32;

// Calls `on_ready` once the mount answers. Returns after it was unmounted, by someone else or on
// SIGINT, SIGTERM or SIGHUP. A failure leaves nothing mounted.
void serve(const Tree& tree, const Options& options, Mountpoint& mountpoint,
           const std::function<void()>& on_ready);

}  // namespace stfs
