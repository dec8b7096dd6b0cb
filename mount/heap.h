// Tunes malloc for the daemon's two phases: reading the headers, and serving.
#pragma once

namespace stfs {

// Freed memory is reused from now on, since a fresh page costs a fault.
void keep_freed_memory();

// What is free goes back to the system, and so will every large buffer from now on.
void release_freed_memory();

}  // namespace stfs
