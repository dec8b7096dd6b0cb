// Splitting one job over threads, and stopping it.
#pragma once

#include <cstddef>
#include <functional>
#include <stop_token>

namespace stfs {

// The cores that this process may run on, up to the point where memory bandwidth, not cores,
// limits our work.
size_t useful_cores();

// Calls `work(0)` to `work(count - 1)` on up to `threads` threads, the caller's among them.
// After a failure no new call starts, and the exception of the lowest index is rethrown.
void parallel_for(size_t count, size_t threads, const std::function<void(size_t)>& work);

// Fails with EINTR once a stop was requested.
void check_stop(const std::stop_token& stop);

}  // namespace stfs
