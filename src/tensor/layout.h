// Where each element of an array lies, counted in elements. A slice, a join, a transposition and
// a strided PyTorch tensor are all layouts.
//
// Each operation only picks among the positions that were there, so a layout that was proven
// inside its storage stays inside. Its element count never passes `max_size`.
#pragma once

#include <cstdint>
#include <cstdlib>
#include <optional>
#include <span>
#include <vector>

#include "tensor/dtype.h"

namespace stfs {

// The numbers start, start + step, ..., `count` in all.
struct Run {
  int64_t start = 0;
  uint64_t count = 0;
  int64_t step = 1;

  int64_t at(uint64_t index) const { return start + static_cast<int64_t>(index) * step; }
};

// For each position along one axis, the offset that it adds.
class Axis {
 public:
  Axis() = default;
  explicit Axis(Run run) { append(run); }

  uint64_t size() const { return pieces_.empty() ? 0 : pieces_.back().end; }
  size_t run_count() const { return pieces_.size(); }
  const Run& run(size_t index) const { return pieces_[index].run; }
  int64_t offset_of(uint64_t position) const { return run_from(position).start; }
  // How far apart its first positions are stored; 0 if the axis has only one position.
  uint64_t pace() const { return size() > 1 ? std::abs(run(0).step) : 0; }

  // The rest of the run that holds `position`.
  Run run_from(uint64_t position) const;
  // How many positions of that run come before it.
  uint64_t distance_into_run(uint64_t position) const;

  // Fails with EFBIG if the axis would be too long.
  void append(Run run);

 private:
  struct Piece {
    Run run;
    uint64_t end;  // The position after its last.
  };
  const Piece& piece_at(uint64_t position) const;

  std::vector<Piece> pieces_;
};

// Axes by their numbers, in a new order.
using AxisOrder = std::vector<size_t>;

class Layout {
 public:
  Layout() = default;
  Layout(int64_t offset, std::vector<Axis> axes) : offset_(offset), axes_(std::move(axes)) {}

  static Layout row_major(std::span<const uint64_t> shape);
  static Layout strided(std::span<const uint64_t> shape, std::span<const uint64_t> strides);

  int64_t offset() const { return offset_; }
  std::span<const Axis> axes() const { return axes_; }
  size_t rank() const { return axes_.size(); }
  Shape shape() const;
  uint64_t count() const;

  // Keeps one position of an axis, and drops the axis.
  void pick(size_t axis, uint64_t position);
  // Keeps these runs of positions of an axis, in this order. Fails with EFBIG on overflow, or if
  // the axis would be in far more pieces than there are `positions`.
  void select(size_t axis, std::span<const Run> positions);
  void insert_axis(size_t axis);  // Of length 1. Fails with EINVAL past the limit on rank.
  void reverse_axes();
  void swap_last_axes();
  void permute(const AxisOrder& order);

  // The longest steps first, which reads the storage from front to back.
  AxisOrder storage_order() const;

  // The same elements in the same order, with as few and as long runs as possible. The result has
  // at least one axis.
  Layout simplified() const;

  // The first element's offset, if the elements follow one another in memory.
  std::optional<uint64_t> contiguous_start() const;

  // For a packed dtype: the layout of the elements' bytes, if they lie in whole blocks.
  std::optional<Layout> in_bytes(Block block) const;

 private:
  int64_t offset_ = 0;
  std::vector<Axis> axes_;
};

// Whether every position of the axis shows the same elements.
bool is_broadcast(const Axis& axis);

// Cuts a broadcast axis down to its first position, and returns how long it was.
uint64_t collapse_axis(Layout& layout, size_t axis);

// The position, such as {5, 7}, of the element with this row-major index.
Shape position_of(uint64_t index, Shape shape);

}  // namespace stfs
