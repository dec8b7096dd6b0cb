// The ways in which stored bytes can differ from the values, besides their dtype.
#pragma once

#include "base/bytes.h"
#include "tensor/dtype.h"

namespace stfs {

struct Encoding {
  bool big_endian : 1 = false;
  bool negated : 1 = false;
  bool conjugated : 1 = false;
  bool scaled_elsewhere : 1 = false;  // Blocks that another tensor scales again.

  bool operator==(const Encoding&) const = default;
  bool is_plain() const { return !big_endian && !negated && !conjugated; }
};

// Turns stored elements into their values, in place.
void decode(Encoding encoding, Dtype dtype, MutableBytes elements);

// Reverses the bytes of each element, or of each half of a complex one.
void swap_bytes(Dtype dtype, MutableBytes elements);

}  // namespace stfs
