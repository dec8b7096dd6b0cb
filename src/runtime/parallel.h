// Splitting one job over threads.
#pragma once

#include "base/function_ref.h"
#include "runtime/cancellation.h"
#include "runtime/thread_pool.h"

namespace stfs {

// Calls `work(0)` to `work(count - 1)` on the caller's thread, and on those of the compute pool
// that are free. So calls may nest, and add no threads. After a failure no new call starts, and the
// exception of the lowest index is rethrown.
void parallel_for(size_t count, FunctionRef<void(size_t)> work);

// The same for work that mostly waits, on up to `threads` threads however many cores there are.
void parallel_for_blocking(size_t count, size_t threads, FunctionRef<void(size_t)> work);

}  // namespace stfs
