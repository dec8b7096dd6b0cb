// An array that is cut into boxes, called pieces: the proof that they cover it exactly once, and
// the search for those that meet a region. There may be millions, so all lie in flat arrays.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "base/function_ref.h"
#include "tensor/dtype.h"

namespace stfs {

// The positions [begin, end) of one axis.
struct Interval {
  uint64_t begin;
  uint64_t end;

  uint64_t size() const { return end - begin; }
  bool operator==(const Interval&) const = default;
};

using Region = std::span<const Interval>;  // An interval for each axis.

class Tiling {
 public:
  // A position that no piece holds, or that several do.
  struct Fault {
    Shape position;
    std::vector<uint32_t> pieces;  // None, or two of them.
  };

  // A piece with the same region as an earlier one. Only the earlier one is searched.
  struct Replica {
    uint32_t piece;
    uint32_t original;
  };

  explicit Tiling(Shape shape) : shape_(std::move(shape)) {}

  const Shape& shape() const { return shape_; }

  // Pieces are numbered from 0 as they are added. False, and nothing is added, if it sticks out.
  // An empty piece gets a number, and is never found.
  [[nodiscard]] bool add(std::span<const uint64_t> start, std::span<const uint64_t> sizes);
  Region region_of(uint32_t piece) const;

  // Call this once, after the last `add`. It takes n log n steps.
  [[nodiscard]] std::optional<Fault> prove();

  // The rest is for a tiling that has been proven.
  std::span<const uint32_t> pieces() const { return sorted_; }
  std::span<const Replica> replicas() const { return replicas_; }
  void for_each_meeting(Region region, FunctionRef<void(uint32_t piece)> visit) const;

 private:
  void sort_and_drop_replicas();
  bool is_covered_once(Region region, std::span<const uint32_t> pieces) const;
  Fault find_fault(std::vector<Interval> region) const;
  void build_levels();
  size_t node_count(size_t level) const;
  Region node(size_t level, size_t number) const;
  void search(size_t level, size_t first, Region region, FunctionRef<void(uint32_t)> visit) const;

  Shape shape_;
  uint32_t added_ = 0;
  std::vector<Interval> regions_;
  std::vector<uint32_t> sorted_;  // By their first positions.
  std::vector<Replica> replicas_;
  // A search tree. The sorted pieces are level 0, and each node above bounds a few neighbours.
  std::vector<std::vector<Interval>> upper_levels_;
};

}  // namespace stfs
