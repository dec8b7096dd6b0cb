// A range of an array's elements, cut into boxes: pieces with one stride on each axis, which are
// what a copying kernel can handle. Everything is counted in elements.
#pragma once

#include <array>
#include <cstdint>

#include "base/function_ref.h"
#include "tensor/layout.h"

namespace stfs {

struct Side {
  uint64_t count;
  int64_t source_step;
  uint64_t target_step;
};

struct Box {
  int64_t source = 0;   // The first element's offset in the storage,
  uint64_t target = 0;  // and in the output.
  size_t rank = 0;      // At least 1. The last side's target step is 1.
  std::array<Side, max_rank + 1> sides;

  uint64_t count() const;
  // The smallest range of the storage that holds every element.
  int64_t lowest() const;
  uint64_t extent() const;

  // How many separate runs of the storage it takes its elements from.
  uint64_t run_count() const;
  // Whether it is one run of the storage, and goes to one run of the output in the same order.
  bool is_one_run() const;
};

// Visits boxes that together give elements [first, first + count) of `layout`, which has an axis.
// The work depends on the range alone, not on the array's size.
void for_each_box(const Layout& layout, uint64_t first, uint64_t count,
                  FunctionRef<void(const Box&)> visit);

// One of `shares` nearly equal parts of `box`, which lie far apart in the storage. It may be empty.
Box share_of(const Box& box, size_t share, size_t shares);

// Cuts `box` until `is_small` holds for each piece, and visits them from low offsets to high.
void split_box(const Box& box, FunctionRef<bool(const Box&)> is_small,
               FunctionRef<void(const Box&)> visit);

}  // namespace stfs
