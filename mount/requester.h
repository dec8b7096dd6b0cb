// What /proc tells about the thread behind a request. It may tell nothing: the thread can be in
// another PID namespace, where the kernel gives it the number 0, or be hidden from us.
#pragma once

#include <sys/types.h>

namespace stfs {

// Whether the thread belongs to a program that is known to read in large blocks, and never to map.
bool reads_in_large_blocks(pid_t thread);

// Whether a pending signal asks the thread to end, or will kill it. True if /proc does not tell.
bool is_told_to_end(pid_t thread);

}  // namespace stfs
