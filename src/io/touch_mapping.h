// The guard for code that reads a mapping itself. A file that was cut, or a disk that fails,
// raises SIGBUS there; the guard turns that into an error.
#pragma once

#include "base/function_ref.h"
#include "io/source.h"

namespace stfs {

// Runs `touch`, or fails with EIO. A fault abandons `touch` in the middle, so while it reads the
// mapping it must own nothing: no lock, no allocation. Calls nest: the innermost `touch` may also
// read the mappings of the outer calls.
void touch_mapping(const Storage& storage, FunctionRef<void()> touch);

}  // namespace stfs
