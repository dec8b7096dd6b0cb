#include "view/runs.h"

#include "base/checked.h"
#include "base/scratch.h"
#include "tensor/kernels/gather.h"

namespace stfs {
namespace {

constexpr uint64_t window_size = 256 * KiB;

// The side with the shortest steps in the storage; the last one, unless another's are shorter.
size_t densest_side(const Box& box) {
  const auto step = [&](size_t i) {
    return box.sides[i].count > 1 ? std::abs(box.sides[i].source_step) : INT64_MAX;
  };
  size_t densest = box.rank - 1;
  for (size_t i = 0; i + 1 < box.rank; ++i) {
    if (step(i) < step(densest)) densest = i;
  }
  return densest;
}

}  // namespace

Runs::ByteRange Runs::bytes_under(const Box& box) const {
  const uint64_t lowest = box.lowest();
  if (is_nibbles_) return {lowest / 2, divide_up(lowest % 2 + box.extent(), 2)};
  return {lowest * width_, box.extent() * width_};
}

// Whether fetching everything under the box wastes little.
bool Runs::is_dense(const Box& box, uint64_t gap) const {
  return bytes_under(box).length <= box.count() * width_ + (box.run_count() - 1) * gap;
}

void Runs::gather_from_memory(const Box& box, const std::byte* source, std::byte* out) const {
  if (is_nibbles_) {
    gather_nibbles(box, source, out);
  } else {
    stfs::gather(box, width_, source, out);
  }
}

void Runs::gather(const Box& box, Read read, std::byte* out) const {
  const auto needs_no_window = [&](const Box& piece) { return !is_nibbles_ && piece.is_one_run(); };
  const auto takes_one_read = [&](const Box& piece) {
    return bytes_under(piece).length <= window_size && is_dense(piece, cheap_gap_in_bytes);
  };
  const auto makes_a_tile = [&](const Box& piece) {
    return !is_nibbles_ && piece.count() * width_ <= window_size &&
           densest_side(piece) + 1 < piece.rank;
  };
  const auto is_small = [&](const Box& piece) {
    return needs_no_window(piece) || takes_one_read(piece) ||
           (makes_a_tile(piece) && !is_dense(piece, cheap_gap_in_bytes));
  };
  split_box(box, is_small, [&](const Box& piece) {
    const auto [offset, length] = bytes_under(piece);
    if (needs_no_window(piece)) return read(offset, {out + piece.target * width_, length});
    if (!takes_one_read(piece)) return gather_tile(piece, read, out);

    const Scratch window(length);
    read(offset, window.bytes());
    Box in_window = piece;
    in_window.source -= is_nibbles_ ? piece.lowest() / 2 * 2 : piece.lowest();
    gather_from_memory(in_window, window.data(), out);
  });
}

// For a transposed box whose stored runs lie far apart. Scattering each run as it is read would
// miss the cache at every element, so the runs are first packed together, and then transposed
// all at once.
void Runs::gather_tile(const Box& box, Read read, std::byte* out) const {
  const size_t densest = densest_side(box);
  Box packing = box;
  std::swap(packing.sides[densest], packing.sides[box.rank - 1]);
  packing.target = 0;
  Box unpacking = box;
  unpacking.source = 0;
  uint64_t step = 1;
  for (size_t i = box.rank; i-- > 0; step *= packing.sides[i].count) {
    packing.sides[i].target_step = step;
    const size_t before_swap = i == densest ? box.rank - 1 : i == box.rank - 1 ? densest : i;
    unpacking.sides[before_swap].source_step = static_cast<int64_t>(step);
  }
  const Scratch tile(box.count() * width_);
  gather(packing, read, tile.data());
  gather_from_memory(unpacking, tile.data(), out);
}

void Runs::prefetch(const Box& box, const Source& source, Hint hint) const {
  if (source.is_remote()) {
    const auto takes_one_request = [&](const Box& piece) {
      return is_dense(piece, cheap_remote_gap);
    };
    return split_box(box, takes_one_request, [&](const Box& piece) {
      const auto [offset, length] = bytes_under(piece);
      hint(offset, length);
    });
  }
  // A sparse box would cost a call for each row, or fetch far more than it uses.
  const auto [offset, length] = bytes_under(box);
  if (length / 16 <= box.count() * width_) hint(offset, length);
}

}  // namespace stfs
