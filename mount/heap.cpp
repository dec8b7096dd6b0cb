#include "mount/heap.h"

#include <malloc.h>

#include "base/bytes.h"

namespace stfs {

void keep_freed_memory() {
  mallopt(M_MMAP_THRESHOLD, 32 * MiB);  // The most that glibc takes.
  mallopt(M_TRIM_THRESHOLD, 256 * MiB);
}

void release_freed_memory() {
  mallopt(M_MMAP_THRESHOLD, 128 * KiB);
  mallopt(M_TRIM_THRESHOLD, 128 * KiB);
  malloc_trim(0);
}

}  // namespace stfs
