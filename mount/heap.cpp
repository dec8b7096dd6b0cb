#include "mount/heap.h"

#include <malloc.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <memory>

namespace stfs {

void keep_freed_memory() {
  mallopt(M_MMAP_THRESHOLD, 32 * MiB);  // The most that glibc takes.
  mallopt(M_TRIM_THRESHOLD, 256 * MiB);
}

void release_freed_memory() {
  mallopt(M_MMAP_THRESHOLD, 128 * KiB);
  mallopt(M_TRIM_THRESHOLD, 128 * KiB);
  // Fast bins put off merging until a trim, which never shrinks the top of a thread's own heap.
  mallopt(M_MXFAST, 0);
  malloc_trim(0);
}

void release_pages(MutableBytes buffer) {
  const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  void* start = buffer.data();
  size_t size = buffer.size();
  if (std::align(page, page, start, size)) madvise(start, size - size % page, MADV_DONTNEED);
}

// A trim walks the whole heap, so it is due only when as many objects were freed as remain. Each
// object that survives a trim may pin a page, so another is due whenever the survivors have halved.
void HeapTrimmer::note_freed(uint64_t count, uint64_t left) {
  constexpr uint64_t fewest_worth_a_trim = 4096;
  const uint64_t freed = freed_ += count;
  if (freed < std::max(fewest_worth_a_trim, left) && left >= survivors_ / 2) return;
  freed_ = 0;
  survivors_ = left;
  malloc_trim(0);
}

}  // namespace stfs
