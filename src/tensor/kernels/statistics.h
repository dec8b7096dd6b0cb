// Counts and moments of a run of elements. Runs merge, so they can be taken in parallel.
#pragma once

#include <array>
#include <cstddef>
#include <limits>
#include <optional>

#include "tensor/dtype.h"

namespace stfs {

// The first few batches of elements that hold some value. Finding the very element at once would
// slow every pass, so that is left to whoever wants to know.
struct Sightings {
  static constexpr uint64_t batch_length = 2048;

  std::array<uint64_t, 8> batch_starts{};
  uint64_t count = 0;  // Of all such batches, which may be more than are listed.

  void append(const Sightings& next, uint64_t offset);
};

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
  Sightings min_seen;
  Sightings max_seen;

  uint64_t finite() const { return count - nan - inf; }
  double standard_deviation() const;  // Of the population, which must have a finite value.
  long double norm() const;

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

// The largest magnitude among elements of F16, BF16 or F32, or a NaN if there is one. It is several
// times as fast as `measure`.
double peak_of(Dtype dtype, const std::byte* elements, size_t count);

// The exact value of one such element.
long double value_at(Dtype dtype, const std::byte* element);

}  // namespace stfs
