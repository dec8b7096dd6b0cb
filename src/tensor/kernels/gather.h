// Copies the elements of a box to their places in the output. Nothing needs to be aligned,
// and nothing outside the box's extent is read. These functions own no resources, so they may
// run in `touch_mapping`.
#pragma once

#include <cstddef>

#include "tensor/box.h"

namespace stfs {

// `source` and `target` are where offset 0 of each would be. `width` is 1, 2, 4, 8 or 16 bytes.
void gather(const Box& box, size_t width, const std::byte* source, std::byte* target);

// The same for 4-bit elements, low nibble first. Each gets a byte of the output to itself.
void gather_nibbles(const Box& box, const std::byte* source, std::byte* target);

}  // namespace stfs
