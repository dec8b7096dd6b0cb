#include "tensor/box.h"

#include <algorithm>
#include <cstdlib>

namespace stfs {
namespace {

// How far the last element of a side is from its first.
int64_t reach(const Side& side) {
  return static_cast<int64_t>(side.count - 1) * side.source_step;
}

class BoxWalker {
 public:
  BoxWalker(const Layout& layout, FunctionRef<void(const Box&)> visit)
      : axes_(layout.axes()), visit_(visit) {
    uint64_t elements = 1;
    for (size_t i = axes_.size(); i-- > 0; elements *= axes_[i].size()) slice_size_[i] = elements;
  }

  // A range of the array made of `axis` and those after it: a partial slice, whole slices, and
  // another partial one.
  void walk_range(size_t axis, uint64_t first, uint64_t count, int64_t source, uint64_t target) {
    const uint64_t slice = slice_size_[axis];
    while (count > 0) {
      const uint64_t position = first / slice;
      const uint64_t inside = first % slice;
      uint64_t taken = count / slice * slice;
      if (inside == 0 && taken > 0) {
        walk_slices(axis, position, taken / slice, source, target);
      } else {
        taken = std::min(count, slice - inside);
        walk_range(axis + 1, inside, taken, source + axes_[axis].offset_of(position), target);
      }
      first += taken;
      target += taken;
      count -= taken;
    }
  }

 private:
  void walk_slices(size_t axis, uint64_t position, uint64_t count, int64_t source,
                   uint64_t target) {
    const size_t side = box_.rank++;
    while (count > 0) {
      const Run run = axes_[axis].run_from(position);
      const uint64_t taken = std::min(run.count, count);
      box_.sides[side] = {taken, run.step, slice_size_[axis]};
      if (axis + 1 < axes_.size()) {
        walk_slices(axis + 1, 0, axes_[axis + 1].size(), source + run.start, target);
      } else {
        box_.source = source + run.start;
        box_.target = target;
        visit_(box_);
      }
      position += taken;
      target += taken * slice_size_[axis];
      count -= taken;
    }
    --box_.rank;
  }

  std::span<const Axis> axes_;
  FunctionRef<void(const Box&)> visit_;
  std::array<uint64_t, max_rank + 1> slice_size_;
  Box box_;
};

// Cutting the side with the longest steps separates the elements that lie furthest apart. Null if
// the box is one element.
Side* widest_side(Box& box) {
  Side* widest = nullptr;
  for (Side& side : std::span(box.sides).first(box.rank)) {
    if (side.count > 1 && (!widest || std::abs(side.source_step) > std::abs(widest->source_step))) {
      widest = &side;
    }
  }
  return widest;
}

void split_in_place(Box& box, FunctionRef<bool(const Box&)> is_small,
                    FunctionRef<void(const Box&)> visit) {
  Side* const widest = widest_side(box);
  if (widest == nullptr || is_small(box)) return visit(box);

  const Side whole = *widest;
  const int64_t source = box.source;
  const uint64_t target = box.target;
  const uint64_t half = whole.count / 2;
  for (const bool second : {whole.source_step < 0, whole.source_step >= 0}) {
    widest->count = second ? whole.count - half : half;
    box.source = source + (second ? static_cast<int64_t>(half) * whole.source_step : 0);
    box.target = target + (second ? half * whole.target_step : 0);
    split_in_place(box, is_small, visit);
  }
  *widest = whole;
}

}  // namespace

uint64_t Box::count() const {
  uint64_t count = 1;
  for (size_t i = 0; i < rank; ++i) count *= sides[i].count;
  return count;
}

int64_t Box::lowest() const {
  int64_t lowest = source;
  for (size_t i = 0; i < rank; ++i) lowest += std::min<int64_t>(reach(sides[i]), 0);
  return lowest;
}

uint64_t Box::extent() const {
  uint64_t extent = 1;
  for (size_t i = 0; i < rank; ++i) extent += std::abs(reach(sides[i]));
  return extent;
}

uint64_t Box::run_count() const {
  uint64_t longest = 1;
  for (const Side& side : std::span(sides).first(rank)) {
    if (std::abs(side.source_step) <= 1) longest = std::max(longest, side.count);
  }
  return count() / longest;
}

bool Box::is_one_run() const {
  for (const Side& side : std::span(sides).first(rank)) {
    if (side.count > 1 && side.source_step != static_cast<int64_t>(side.target_step)) return false;
  }
  return extent() == count();
}

void for_each_box(const Layout& layout, uint64_t first, uint64_t count,
                  FunctionRef<void(const Box&)> visit) {
  BoxWalker(layout, visit).walk_range(0, first, count, layout.offset(), 0);
}

Box share_of(const Box& box, size_t share, size_t shares) {
  Box part = box;
  Side* const widest = widest_side(part);
  Side& side = widest != nullptr ? *widest : part.sides[0];
  const uint64_t first = side.count * share / shares;
  side.count = side.count * (share + 1) / shares - first;
  part.source += static_cast<int64_t>(first) * side.source_step;
  part.target += first * side.target_step;
  return part;
}

void split_box(const Box& box, FunctionRef<bool(const Box&)> is_small,
               FunctionRef<void(const Box&)> visit) {
  if (is_small(box)) return visit(box);
  Box piece = box;
  split_in_place(piece, is_small, visit);
}

}  // namespace stfs
