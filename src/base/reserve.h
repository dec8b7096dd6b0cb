// Room for the arrays that hold an entry for each tensor. Filling such an array would otherwise
// take a page fault for every 4 KiB, which is a third of the time of mounting a large model.
#pragma once

#include <sys/mman.h>

#include <cstdint>

#include "base/bytes.h"
#include "base/checked.h"

namespace stfs {

// Like `container.reserve(count)`, for a container that is about to be filled.
template <class Container>
void reserve_in_huge_pages(Container& container, size_t count) {
  constexpr uint64_t huge_page = 2 * MiB;
  container.reserve(count);
  const auto start = reinterpret_cast<uintptr_t>(container.data());
  const uintptr_t first = round_up(start, huge_page);
  const uintptr_t end = (start + count * sizeof *container.data()) / huge_page * huge_page;
  if (first < end) madvise(reinterpret_cast<void*>(first), end - first, MADV_HUGEPAGE);
}

}  // namespace stfs
