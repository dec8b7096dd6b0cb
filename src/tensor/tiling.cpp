#include "tensor/tiling.h"

#include <algorithm>
#include <utility>

#include "base/checked.h"
#include "base/hash_index.h"

namespace stfs {
namespace {

constexpr size_t children_of_node = 16;
constexpr uint64_t prime = (uint64_t{1} << 61) - 1;

bool meet(Region a, Region b) {
  return std::ranges::equal(
      a, b, [](Interval x, Interval y) { return x.begin < y.end && y.begin < x.end; });
}

// Gives each position of each axis a random weight, and each element the product of its positions'
// weights. This is the weight of the elements that two regions share, modulo a prime.
uint64_t shared_weight(Region a, Region b) {
  uint64_t product = 1;
  for (size_t axis = 0; axis < a.size(); ++axis) {
    const auto weight_before = [&](uint64_t position) {
      return random_hash({reinterpret_cast<const char*>(&position), sizeof position}, axis) % prime;
    };
    const uint64_t weight = prime + weight_before(std::min(a[axis].end, b[axis].end)) -
                            weight_before(std::max(a[axis].begin, b[axis].begin));
    product = static_cast<uint64_t>(__uint128_t{product} * weight % prime);
  }
  return product;
}

}  // namespace

bool Tiling::add(std::span<const uint64_t> start, std::span<const uint64_t> sizes) {
  if (start.size() != shape_.size() || sizes.size() != shape_.size()) return false;
  const bool is_empty = std::ranges::count(sizes, 0) > 0;
  for (size_t axis = 0; axis < shape_.size() && !is_empty; ++axis) {
    if (!fits_inside(start[axis], sizes[axis], shape_[axis])) return false;
  }
  for (size_t axis = 0; axis < shape_.size(); ++axis)
    regions_.push_back({start[axis], start[axis] + sizes[axis]});
  if (!is_empty) sorted_.push_back(added_);
  ++added_;
  return true;
}

Region Tiling::region_of(uint32_t piece) const {
  return Region(regions_).subspan(piece * shape_.size(), shape_.size());
}

std::optional<Tiling::Fault> Tiling::prove() {
  sort_and_drop_replicas();
  std::vector<Interval> whole;
  for (const uint64_t length : shape_) whole.push_back({0, length});
  if (!is_covered_once(whole, sorted_)) return find_fault(std::move(whole));
  build_levels();
  return std::nullopt;
}

void Tiling::sort_and_drop_replicas() {
  std::ranges::stable_sort(sorted_, [&](uint32_t a, uint32_t b) {
    return std::ranges::lexicographical_compare(
        region_of(a), region_of(b), [](Interval x, Interval y) {
          return std::pair(x.begin, x.end) < std::pair(y.begin, y.end);
        });
  });
  size_t kept = 0;
  for (const uint32_t piece : sorted_) {
    if (kept > 0 && std::ranges::equal(region_of(piece), region_of(sorted_[kept - 1]))) {
      replicas_.push_back({piece, sorted_[kept - 1]});
    } else {
      sorted_[kept++] = piece;
    }
  }
  sorted_.resize(kept);
}

// The pieces weigh as much as the region if each element is in exactly one. Otherwise the two
// differ by a polynomial in the random weights, which is zero with a chance of about 2^-61 for each
// axis. Comparing pieces in pairs would be quadratic. Every piece must meet the region.
bool Tiling::is_covered_once(Region region, std::span<const uint32_t> pieces) const {
  uint64_t sum = 0;
  for (const uint32_t piece : pieces) sum = (sum + shared_weight(region, region_of(piece))) % prime;
  return sum == shared_weight(region, region);
}

// Halves a faulty region until it is one element.
Tiling::Fault Tiling::find_fault(std::vector<Interval> region) const {
  Fault fault{.pieces = sorted_};
  const auto pieces_in_region = [&] {
    std::vector<uint32_t> pieces = fault.pieces;
    std::erase_if(pieces, [&](uint32_t piece) { return !meet(region, region_of(piece)); });
    return pieces;
  };
  for (Interval& interval : region) {
    while (interval.size() > 1) {
      const uint64_t end = std::exchange(interval.end, interval.begin + interval.size() / 2);
      if (is_covered_once(region, pieces_in_region())) interval = {interval.end, end};
      fault.pieces = pieces_in_region();
    }
    fault.position.push_back(interval.begin);
  }
  fault.pieces.resize(std::min<size_t>(fault.pieces.size(), 2));
  return fault;
}

void Tiling::build_levels() {
  for (size_t level = 0; node_count(level) > children_of_node; ++level) {
    std::vector<Interval> parents;
    for (size_t number = 0; number < node_count(level); ++number) {
      const Region child = node(level, number);
      if (number % children_of_node == 0) parents.insert(parents.end(), child.begin(), child.end());
      const std::span parent = std::span(parents).last(child.size());
      std::ranges::transform(parent, child, parent.begin(), [](Interval a, Interval b) {
        return Interval{std::min(a.begin, b.begin), std::max(a.end, b.end)};
      });
    }
    upper_levels_.push_back(std::move(parents));
  }
}

size_t Tiling::node_count(size_t level) const {
  return level == 0 ? sorted_.size() : upper_levels_[level - 1].size() / shape_.size();
}

Region Tiling::node(size_t level, size_t number) const {
  if (level == 0) return region_of(sorted_[number]);
  return Region(upper_levels_[level - 1]).subspan(number * shape_.size(), shape_.size());
}

void Tiling::for_each_meeting(Region region, FunctionRef<void(uint32_t)> visit) const {
  search(upper_levels_.size(), 0, region, visit);
}

void Tiling::search(size_t level, size_t first, Region region,
                    FunctionRef<void(uint32_t)> visit) const {
  const size_t end = std::min(first + children_of_node, node_count(level));
  for (size_t number = first; number < end; ++number) {
    if (!meet(region, node(level, number))) continue;
    level == 0 ? visit(sorted_[number])
               : search(level - 1, number * children_of_node, region, visit);
  }
}

}  // namespace stfs
