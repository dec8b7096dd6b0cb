// What `diff` finds. Tensors are paired by component and name, whatever files they lie in.
#pragma once

#include <deque>
#include <optional>
#include <vector>

#include "tree/generated/generated.h"

namespace stfs {

// The first that applies: a tensor with another shape and another dtype is reshaped.
enum class Change : uint8_t { added, removed, reshaped, retyped, changed, identical };

// What is worth keeping of a `Difference`.
struct Distance {
  long double largest;
  uint64_t largest_index;
  uint64_t differing;
  uint64_t nonfinite;
  double cosine;  // NaN if there is none.
};

struct Pair {
  std::optional<uint32_t> a, b;  // Positions in the catalogs.
  Change change = Change::identical;
  std::optional<uint32_t> distance;  // Only if the values could be compared, and are not identical.
};

struct Comparison {
  std::vector<Pair> pairs;  // In the order of A's listing; then the added ones, in B's.
  std::deque<Distance> distances;
};

// Reads both models, and shows its progress on `progress_fd`.
Comparison compare(const Model& a, const Model& b, int progress_fd);

}  // namespace stfs
