// Two tensors of one shape, without the axes along which both only repeat their elements, so that
// comparing costs no more than is stored.
#pragma once

#include "measure/numbers.h"
#include "measure/passes.h"

namespace stfs {

struct ComparedTensors {
  ComparedTensors(Tensor whole_a, Tensor whole_b) : a(std::move(whole_a)), b(std::move(whole_b)) {
    for (size_t axis = 0; axis < a.layout.rank() && a.layout.count() > 0; ++axis) {
      if (!is_broadcast(a.layout.axes()[axis]) || !is_broadcast(b.layout.axes()[axis])) continue;
      repeats *= collapse_axis(a.layout, axis);
      collapse_axis(b.layout, axis);
    }
  }

  // None if both are the same stored bytes.
  uint64_t numbers_to_read() const { return overlap_identically(a, b) ? 0 : Numbers(a).count(); }

  Tensor a, b;
  uint64_t repeats = 1;
};

}  // namespace stfs
