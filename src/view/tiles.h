// For elements that are computed as a matrix, one rectangle at a time. A box is cut into tiles,
// each tile is computed, and the box's elements are copied out of it. Rows in order skip that copy.
#pragma once

#include "base/function_ref.h"
#include "tensor/box.h"

namespace stfs {

// Neighbouring rows, columns or elements.
struct Stretch {
  uint64_t first;
  uint64_t count;

  uint64_t end() const { return first + count; }
};

struct Rectangle {
  Stretch rows;
  Stretch columns;

  uint64_t area() const { return rows.count * columns.count; }
};

// Computing this many values costs about as much as starting on another row does.
inline constexpr uint64_t cheap_gap_in_a_tile = 512;

// The smallest rectangle that holds a box, or else its whole rows.
Rectangle tile_around(const Box& box, uint64_t columns);

inline Box run_as_box(uint64_t first, uint64_t count) {
  return {static_cast<int64_t>(first), 0, 1, {Side{count, 1, 1}}};
}

struct TiledMatrix {
  uint64_t columns;
  size_t width;                                                           // Of an element.
  uint64_t largest;                                                       // The area of a tile.
  FunctionRef<void(const Rectangle& tile, std::byte* out)> compute_tile;  // In row-major order.

  // As in ComputedElements.
  void gather(const Box& box, std::byte* out) const;
  void compute(uint64_t first, uint64_t count, std::byte* out) const;
};

}  // namespace stfs
