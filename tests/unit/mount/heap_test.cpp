#include "mount/heap.h"

#include <gtest/gtest.h>

#include <fstream>
#include <list>
#include <thread>

namespace stfs {
namespace {

// A sanitizer brings its own malloc.
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
int64_t resident_pages() {
  int64_t size = 0, resident = 0;
  std::ifstream("/proc/self/statm") >> size >> resident;
  return resident;
}

TEST(Heap, SmallObjectsOfAnotherThreadGoBackToTheSystem) {
  release_freed_memory();
  const int64_t before = resident_pages();
  std::list<int> objects;
  std::jthread([&] { objects.resize(1'000'000); }).join();
  const int64_t taken = resident_pages() - before;
  ASSERT_GT(taken, 0);

  objects.clear();
  HeapTrimmer().note_freed(1'000'000, 0);
  EXPECT_LT(resident_pages() - before, taken / 10);
}
#endif

}  // namespace
}  // namespace stfs
