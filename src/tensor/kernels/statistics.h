// Counts and moments of a run of elements. Runs merge, so they can be taken in parallel.
#pragma once

#include <cstddef>
#include <limits>
#include <optional>

#include "tensor/dtype.h"

namespace stfs {

struct Statistics {
  uint64_t count = 0;
  uint64_t nan = 0;
  uint64_t inf = 0;
  uint64_t zeros = 0;
  std::optional<uint64_t> first_nonfinite;

  // Over the finite values. A long double holds any 64-bit integer, and the square of any double.
  long double min = std::numeric_limits<long double>::infinity();
  long double max = -std::numeric_limits<long double>::infinity();
  long double mean = 0;
  long double squared_deviations = 0;

  uint64_t finite() const { return count - nan - inf; }
  double standard_deviation() const;  // Of the population, which must have a finite value.

  // Takes in the run that follows this one.
  void append(const Statistics& next);

  // As if each element were there this many times. It leaves `first_nonfinite` to the caller.
  void repeat(uint64_t times) {
    for (uint64_t* counter : {&count, &nan, &inf, &zeros}) *counter *= times;
    squared_deviations *= times;
  }
};

// `dtype` is real, and at least a byte wide.
Statistics measure(Dtype dtype, const std::byte* elements, size_t count);

}  // namespace stfs
