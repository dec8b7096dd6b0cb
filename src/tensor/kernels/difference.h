// How two runs of numbers differ. Runs merge, so they can be taken in parallel.
#pragma once

#include <optional>

#include "base/bytes.h"
#include "tensor/dtype.h"

namespace stfs {

struct Difference {
  uint64_t count = 0;
  uint64_t differing = 0;  // By value: NaN equals NaN here, and -0 equals 0.
  uint64_t nonfinite = 0;  // Those of the differing that are NaN or infinite on either side.
  bool has_same_bits = true;

  // Over the pairs that are finite on both sides. A long double holds any 64-bit integer, and the
  // square of any double.
  long double largest = 0;
  uint64_t largest_index = 0;  // The first, if `largest` is not 0.
  long double a_dot_a = 0;
  long double a_dot_b = 0;
  long double b_dot_b = 0;

  std::optional<double> cosine() const;  // Nothing if either side is all zeros.

  // Takes in the run that follows this one.
  void append(const Difference& next);
};

// Both dtypes are real and at least a byte wide, and both sides hold the same count.
Difference difference_of(Dtype a_dtype, Bytes a, Dtype b_dtype, Bytes b);

}  // namespace stfs
