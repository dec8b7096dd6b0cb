#include "tensor/layout.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "base/error.h"

namespace stfs {
namespace {

// Using `and` in index after index multiplies the runs of an axis, and every open file holds its
// own runs. This keeps an axis of a 255-byte name within 256 KiB.
constexpr size_t spare_runs = 4096;

uint64_t magnitude(int64_t value) {
  return value < 0 ? -static_cast<uint64_t>(value) : value;
}

// Whether `run` would reach `offset` next. In 128 bits, since that may be just past any storage.
bool continues_at(const Run& run, int64_t offset) {
  return run.start + __int128_t{run.step} * run.count == offset;
}

// Merges two neighbouring axes into one, as whole rows of a matrix make one run. Gives nothing if
// that would take more runs than `outer` has.
std::optional<Axis> fuse(const Axis& outer, const Axis& inner) {
  if (inner.run_count() != 1) return std::nullopt;
  const Run& row = inner.run(0);
  Axis fused;
  for (size_t i = 0; i < outer.run_count(); ++i) {
    const Run& rows = outer.run(i);
    if (rows.count > 1 && !continues_at({0, row.count, row.step}, rows.step)) return std::nullopt;
    fused.append({rows.start + row.start, rows.count * row.count, row.step});
  }
  return fused;
}

}  // namespace

const Axis::Piece& Axis::piece_at(uint64_t position) const {
  return *std::partition_point(pieces_.begin(), pieces_.end(),
                               [&](const Piece& piece) { return piece.end <= position; });
}

Run Axis::run_from(uint64_t position) const {
  const Piece& piece = piece_at(position);
  const uint64_t left = piece.end - position;
  return {piece.run.at(piece.run.count - left), left, piece.run.step};
}

uint64_t Axis::distance_into_run(uint64_t position) const {
  const Piece& piece = piece_at(position);
  return piece.run.count - (piece.end - position);
}

void Axis::append(Run run) {
  if (run.count == 0) return;
  if (run.count == 1) run.step = 1;
  uint64_t end = 0;
  if (__builtin_add_overflow(size(), run.count, &end)) fail(EFBIG, "an axis's length overflows");

  if (!pieces_.empty()) {
    Run last = pieces_.back().run;
    if (last.count == 1 && run.count > 1) last.step = run.step;
    if (continues_at(last, run.start) && (run.count == 1 || run.step == last.step)) {
      last.count += run.count;
      pieces_.back() = {last, end};
      return;
    }
  }
  pieces_.push_back({run, end});
}

Layout Layout::row_major(std::span<const uint64_t> shape) {
  Shape strides(shape.size());
  uint64_t stride = 1;
  for (size_t i = shape.size(); i-- > 0; stride *= shape[i]) strides[i] = stride;
  return strided(shape, strides);
}

Layout Layout::strided(std::span<const uint64_t> shape, std::span<const uint64_t> strides) {
  // An empty array's other axes may be of any length, so its offsets could overflow.
  const bool is_empty = element_count(shape) == 0;
  Layout layout;
  layout.axes_.reserve(shape.size());
  for (size_t i = 0; i < shape.size(); ++i) {
    layout.axes_.emplace_back(Run{0, shape[i], is_empty ? 0 : static_cast<int64_t>(strides[i])});
  }
  return layout;
}

Shape Layout::shape() const {
  Shape shape;
  shape.reserve(axes_.size());
  for (const Axis& axis : axes_) shape.push_back(axis.size());
  return shape;
}

uint64_t Layout::count() const {
  uint64_t count = 1;
  for (const Axis& axis : axes_) count *= axis.size();
  return count;
}

void Layout::pick(size_t axis, uint64_t position) {
  offset_ += axes_[axis].offset_of(position);
  axes_.erase(axes_.begin() + static_cast<ptrdiff_t>(axis));
}

void Layout::select(size_t axis, std::span<const Run> positions) {
  const Axis& whole = axes_[axis];
  const size_t most_runs = std::max({spare_runs, whole.run_count(), positions.size()});
  Axis selected;
  for (const Run& wanted : positions) {
    const uint64_t pace = magnitude(wanted.step);
    auto position = static_cast<uint64_t>(wanted.start);
    for (uint64_t left = wanted.count; left > 0;) {
      const Run ahead = whole.run_from(position);
      const uint64_t room = wanted.step > 0 ? ahead.count - 1 : whole.distance_into_run(position);
      const uint64_t count = std::min(left, room / pace + 1);
      selected.append({ahead.start, count, count > 1 ? ahead.step * wanted.step : 1});
      position += count * static_cast<uint64_t>(wanted.step);
      left -= count;
      if (selected.run_count() > most_runs)
        fail(EFBIG, "the index uses 'and' so often that an axis has over {} separate ranges",
             most_runs);
    }
  }
  Shape result = shape();
  result[axis] = selected.size();
  if (!element_count(result)) fail(EFBIG, "the number of elements overflows");
  axes_[axis] = std::move(selected);
}

void Layout::insert_axis(size_t axis) {
  if (rank() == max_rank) fail(EINVAL, "an array has at most {} axes", max_rank);
  axes_.emplace(axes_.begin() + static_cast<ptrdiff_t>(axis), Run{0, 1, 1});
}

void Layout::reverse_axes() {
  std::reverse(axes_.begin(), axes_.end());
}

void Layout::swap_last_axes() {
  std::swap(axes_.end()[-2], axes_.back());
}

void Layout::permute(const AxisOrder& order) {
  std::vector<Axis> permuted;
  permuted.reserve(order.size());
  for (const size_t axis : order) permuted.push_back(std::move(axes_[axis]));
  axes_ = std::move(permuted);
}

AxisOrder Layout::storage_order() const {
  AxisOrder order(axes_.size());
  std::iota(order.begin(), order.end(), 0);
  // An axis of one position can stand anywhere.
  uint64_t last = UINT64_MAX;
  const bool is_sorted = std::ranges::all_of(axes_, [&](const Axis& axis) {
    return axis.size() <= 1 || std::exchange(last, axis.pace()) >= axis.pace();
  });
  if (!is_sorted)
    std::ranges::stable_sort(order, std::greater(), [&](size_t i) { return axes_[i].pace(); });
  return order;
}

Layout Layout::simplified() const {
  Layout result;
  if (count() == 0) {
    result.axes_.emplace_back();
    return result;
  }
  result.offset_ = offset_;
  // From the last axis outwards, so that each fusion can enable the next.
  for (size_t i = axes_.size(); i-- > 0;) {
    const Axis& axis = axes_[i];
    if (axis.size() == 1) {
      result.offset_ += axis.offset_of(0);
    } else if (auto fused = result.axes_.empty() ? std::nullopt : fuse(axis, result.axes_.back())) {
      result.axes_.back() = std::move(*fused);
    } else {
      result.axes_.push_back(axis);
    }
  }
  if (result.axes_.empty()) result.axes_.emplace_back(Run{0, 1, 1});
  result.reverse_axes();
  return result;
}

std::optional<uint64_t> Layout::contiguous_start() const {
  if (count() == 0) return 0;
  // Simplifying takes a pass over all runs, and most layouts fail this quicker test.
  int64_t reach = 0;
  for (const Axis& axis : axes_) reach += axis.offset_of(axis.size() - 1) - axis.offset_of(0);
  if (std::cmp_not_equal(reach, count() - 1)) return std::nullopt;
  const Layout simple = simplified();
  const Axis& axis = simple.axes_[0];
  if (simple.rank() != 1 || axis.run_count() != 1 || axis.run(0).step != 1) return std::nullopt;
  return simple.offset_ + axis.run(0).start;
}

std::optional<Layout> Layout::in_bytes(Block block) const {
  bool whole = true;
  const auto to_bytes = [&](int64_t elements) {
    whole = whole && elements % block.elements == 0;
    return elements / block.elements * block.bytes;
  };

  const Layout simple = simplified();
  if (simple.count() == 0) return simple;
  Layout result;
  int64_t first = simple.offset_;
  for (const Axis& axis : simple.axes_) {
    const bool is_last = &axis == &simple.axes_.back();
    const int64_t origin = axis.offset_of(0);
    first += origin;
    Axis& scaled = result.axes_.emplace_back();
    for (size_t i = 0; i < axis.run_count(); ++i) {
      const Run& run = axis.run(i);
      const int64_t start = to_bytes(run.start - origin);
      if (is_last) {
        whole = whole && run.step == 1;
        scaled.append({start, magnitude(to_bytes(static_cast<int64_t>(run.count))), 1});
      } else {
        scaled.append({start, run.count, run.count > 1 ? to_bytes(run.step) : 1});
      }
    }
  }
  result.offset_ = to_bytes(first);
  return whole ? std::optional(std::move(result)) : std::nullopt;
}

bool is_broadcast(const Axis& axis) {
  return axis.size() > 1 && axis.run_count() == 1 && axis.run(0).step == 0;
}

uint64_t collapse_axis(Layout& layout, size_t axis) {
  const uint64_t length = layout.axes()[axis].size();
  const Run first{0, 1, 1};
  layout.select(axis, {&first, 1});
  return length;
}

Shape position_of(uint64_t index, Shape shape) {
  for (size_t axis = shape.size(); axis-- > 0;) {
    const uint64_t length = shape[axis];
    shape[axis] = index % length;
    index /= length;
  }
  return shape;
}

}  // namespace stfs
