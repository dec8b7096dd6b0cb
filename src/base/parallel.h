// Splitting one job over threads, and stopping it.
#pragma once

#include <chrono>
#include <cstddef>
#include <functional>
#include <stop_token>

namespace stfs {

// The cores that this process may run on and has the quota for, up to the point where memory
// bandwidth, not cores, limits our work.
size_t useful_cores();

// Calls `work(0)` to `work(count - 1)` on up to `threads` threads, the caller's among them.
// After a failure no new call starts, and the exception of the lowest index is rethrown.
void parallel_for(size_t count, size_t threads, const std::function<void(size_t)>& work);

// Returns false if a stop cut the sleep short.
bool sleep_unless_stopped(std::chrono::milliseconds time, const std::stop_token& stop);

// Fails with EINTR once a stop was requested.
void check_stop(const std::stop_token& stop);

}  // namespace stfs
