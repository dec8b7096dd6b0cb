#include "view/stored_elements.h"

#include <fmt/core.h>

#include "base/checked.h"
#include "base/scratch.h"
#include "io/touch_mapping.h"
#include "tensor/kernels/blocks.h"
#include "tensor/kernels/gather.h"
#include "view/block_values.h"

namespace stfs {
namespace {

// Each stored row is on another page, and finding that page costs as much as a few cache lines do.
constexpr uint64_t mapped_fetch = 256;
constexpr uint64_t window_size = 256 * KiB;

// Reading through a gap of this size costs about as much as another system call.
constexpr uint64_t cheap_gap = 4 * KiB;
constexpr uint64_t cheap_remote_gap = 32 * KiB;  // Or another request to a server.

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

StoredElements::ByteRange StoredElements::bytes_under(const Box& box) const {
  const uint64_t lowest = box.lowest();
  if (is_nibbles()) return {origin_ + lowest / 2, divide_up(lowest % 2 + box.extent(), 2)};
  return {origin_ + lowest * width(), box.extent() * width()};
}

// Whether fetching everything under the box wastes little.
bool StoredElements::is_dense(const Box& box, uint64_t gap) const {
  return bytes_under(box).length <= box.count() * width() + (box.run_count() - 1) * gap;
}

void StoredElements::copy(const Box& box, const std::byte* source, std::byte* out) const {
  if (is_nibbles()) {
    gather_nibbles(box, source, out);
  } else {
    stfs::gather(box, width(), source, out);
  }
}

void StoredElements::gather(const Box& box, std::byte* out) const {
  if (const std::byte* mapping = storage_.mapping()) {
    touch_mapping(storage_, [&] { copy(box, mapping + origin_, out); });
  } else {
    read_unmapped(box, out);
  }
}

void StoredElements::finish(MutableBytes gathered) const {
  if (!encoding_.is_plain()) decode(encoding_, dtype(), gathered);
}

void StoredElements::read_unmapped(const Box& box, std::byte* out) const {
  const auto needs_no_window = [&](const Box& piece) {
    return !is_nibbles() && piece.is_one_run();
  };
  const auto takes_one_read = [&](const Box& piece) {
    return bytes_under(piece).length <= window_size && is_dense(piece, cheap_gap);
  };
  const auto makes_a_tile = [&](const Box& piece) {
    return !is_nibbles() && piece.count() * width() <= window_size &&
           densest_side(piece) + 1 < piece.rank;
  };
  const auto is_small = [&](const Box& piece) {
    return needs_no_window(piece) || takes_one_read(piece) ||
           (makes_a_tile(piece) && !is_dense(piece, cheap_gap));
  };
  split_box(box, is_small, [&](const Box& piece) {
    const auto [offset, length] = bytes_under(piece);
    if (needs_no_window(piece))
      return storage_.read(offset, {out + piece.target * width(), length});
    if (!takes_one_read(piece)) return read_tile(piece, out);

    const Scratch window(length);
    storage_.read(offset, window.bytes());
    Box in_window = piece;
    in_window.source -= is_nibbles() ? piece.lowest() / 2 * 2 : piece.lowest();
    copy(in_window, window.data(), out);
  });
}

// For a transposed box whose stored runs lie far apart. Scattering each run as it is read would
// miss the cache at every element, so the runs are packed together first, and transposed all at
// once.
void StoredElements::read_tile(const Box& box, std::byte* out) const {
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
  const Scratch tile(box.count() * width());
  read_unmapped(packing, tile.data());
  copy(unpacking, tile.data(), out);
}

void StoredElements::prefetch(const Box& box) const {
  if (source_->is_remote()) {
    const auto takes_one_request = [&](const Box& piece) {
      return is_dense(piece, cheap_remote_gap);
    };
    return split_box(box, takes_one_request, [&](const Box& piece) {
      const auto [offset, length] = bytes_under(piece);
      storage_.prefetch(offset, length);
    });
  }
  // A sparse box would cost a call for each row, or fetch far more than it uses.
  const auto [offset, length] = bytes_under(box);
  if (length / 16 <= box.count() * width()) storage_.prefetch(offset, length);
}

std::optional<Elements::Placement> StoredElements::placement() const {
  if (!encoding_.is_plain() && !is_block_type(dtype())) return std::nullopt;
  return Placement{&storage_, origin_};
}

uint64_t StoredElements::fetch_length() const {
  if (storage_.mapping() != nullptr) return mapped_fetch / width();
  return (storage_.is_stream() ? storage_.size() : cheap_gap) / width();
}

std::string StoredElements::why_no_values() const {
  if (kind_of(dtype()) == DtypeKind::opaque)
    return fmt::format("{} has no agreed packing", code_of(dtype()));
  if (!is_block_type(dtype())) return "";
  if (encoding_.big_endian)
    return "a big-endian file does not say in which byte order the scales in its blocks are";
  if (encoding_.scaled_elsewhere)
    return fmt::format("a .scale tensor applies to these {} blocks too", code_of(dtype()));
  return why_no_decoder(dtype());
}

ElementsPtr StoredElements::converted_to(Dtype target) const {
  return is_block_type(dtype()) ? make_block_values(storage_, origin_, dtype(), target) : nullptr;
}

ElementsPtr StoredElements::packed_bytes() const {
  return std::make_shared<StoredElements>(storage_, origin_, Dtype::u8);
}

}  // namespace stfs
