// How two runs of numbers differ. Runs merge, so they can be taken in parallel.
#pragma once

#include <optional>

#include "base/bytes.h"
#include "base/function_ref.h"
#include "tensor/dtype.h"

namespace stfs {

struct Difference {
  uint64_t count = 0;
  uint64_t differing = 0;        // By value: NaN equals NaN here, and -0 equals 0.
  uint64_t nonfinite = 0;        // Those of the differing that are NaN or infinite on either side.
  uint64_t first_nonfinite = 0;  // If there is one.
  bool has_same_bits = true;

  // Over the pairs that are finite on both sides. A long double holds any 64-bit integer, and the
  // square of any double.
  long double largest = 0;
  uint64_t largest_index = 0;  // The first, if `largest` is not 0.
  long double a_dot_a = 0;
  long double a_dot_b = 0;
  long double b_dot_b = 0;
  long double squared_gaps = 0;

  std::optional<double> cosine() const;  // Nothing if either side is all zeros.

  // The norm of the difference over that of A. Infinite if A is all zeros, and B is not.
  long double relative() const;

  // Takes in the run that follows this one.
  void append(const Difference& next);
};

// Called for each batch that differs, with the index of its start and its differences. The square
// of a difference is 0 only where the values are equal, and infinite where a value is not finite.
using GapVisitor = FunctionRef<void(uint64_t, std::span<const double>)>;

// Both dtypes are real and at least a byte wide, and both sides hold the same count.
Difference difference_of(Dtype a_dtype, Bytes a, Dtype b_dtype, Bytes b, GapVisitor visit);

}  // namespace stfs
