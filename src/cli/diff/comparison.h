// What `diff` finds, and the sentences that help to read it. Tensors are paired by component and
// name, whatever files they lie in.
#pragma once

#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "measure/differing_lines.h"
#include "tree/generated/generated.h"

namespace stfs {

// The first change that applies counts: a tensor with another shape and another dtype is reshaped.
enum class Change : uint8_t { added, removed, reshaped, retyped, changed, identical };

// The rows or the columns that differ.
struct LineSummary {
  uint64_t count;
  decltype(Lines::listed) listed;
  uint64_t heaviest;
  float heaviest_share;  // Of the squared difference; 0 if that is not known.
  bool is_known;         // A scalar has no lines, and there may be too many columns.

  std::span<const uint64_t> first_few() const {
    return std::span(listed).first(std::min<uint64_t>(count, listed.size()));
  }
};

// What is worth keeping of a `Difference`.
struct Distance {
  long double largest;
  uint64_t largest_index;
  uint64_t differing;
  uint64_t nonfinite;
  uint64_t first_nonfinite;
  double cosine;  // NaN if there is none.
  double relative;
  float largest_share;  // Of the squared difference.
  float factor;         // If B is nearly A times a number, that number; else NaN.
  LineSummary rows, columns;
};

struct Pair {
  std::optional<uint32_t> a, b;  // Positions in the catalogs.
  Change change = Change::identical;
  std::optional<uint32_t> distance;  // Only if the values could be compared, and are not identical.
};

struct Comparison {
  std::vector<Pair> pairs;  // In the order of A's listing; then the added ones, in B's.
  std::deque<Distance> distances;

  const Distance* distance_of(const Pair& pair) const {
    return pair.distance ? &distances[*pair.distance] : nullptr;
  }
};

// Reads both models, and shows its progress on `progress_fd`.
Comparison compare(const Model& a, const Model& b, int progress_fd);

// Says in a few words where two tensors differ, such as "rows 5, 17 and 99", "B is about A times 2"
// or "73% in row 100". Empty if the differences are all over.
std::string where_of(const Distance& distance, const Entry& a, const Entry& b);

// If the models' names do not pair up: a sentence with the options that would pair them, or with
// the reason why they differ. Otherwise empty.
std::string pairing_hint(const Model& a, const Model& b, std::span<const Pair> pairs);

}  // namespace stfs
