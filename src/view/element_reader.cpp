#include "view/element_reader.h"

#include "base/checked.h"
#include "base/scratch.h"
#include "io/touch_mapping.h"
#include "tensor/kernels/gather.h"

namespace stfs {
namespace {

constexpr uint64_t cache_line = 64;
constexpr uint64_t window_size = 256 * KiB;

// Reading through a gap of this size costs about as much as another system call.
constexpr uint64_t cheap_gap = 4 * KiB;

constexpr uint64_t prefetch_step = 4 * MiB;
constexpr uint64_t prefetch_distance = 4 * prefetch_step;

bool is_one_run(const Box& box) {
  for (size_t i = 0; i < box.rank; ++i) {
    const Side& side = box.sides[i];
    if (side.count > 1 && side.source_step != static_cast<int64_t>(side.target_step)) return false;
  }
  return box.extent() == box.count();
}

// How many separate runs of the storage a box takes its elements from.
uint64_t run_count(const Box& box) {
  uint64_t longest = 1;
  for (size_t i = 0; i < box.rank; ++i) {
    const Side& side = box.sides[i];
    if (std::abs(side.source_step) <= 1) longest = std::max(longest, side.count);
  }
  return box.count() / longest;
}

}  // namespace

ElementReader::ElementReader(const Storage& storage, uint64_t origin, const Layout& layout,
                             unsigned bits)
    : storage_(storage),
      origin_(origin),
      layout_(layout.simplified()),
      bits_(bits),
      contiguous_start_(bits < 8 ? std::nullopt : layout_.contiguous_start()) {}

const std::byte* ElementReader::in_mapping(uint64_t element) const {
  if (!contiguous_start_ || storage_.mapping() == nullptr) return nullptr;
  return storage_.mapping() + origin_ + (*contiguous_start_ + element) * width();
}

uint64_t ElementReader::band_end(uint64_t element) const {
  if (layout_.rank() < 2 || bits_ < 8 || element >= layout_.count()) return 0;
  const Axis& outer = layout_.axes().front();
  const uint64_t slice = layout_.count() / std::max<uint64_t>(outer.size(), 1);
  const Run run = outer.run_from(element / slice);
  if (run.step != 1) return 0;
  const uint64_t address = origin_ + (layout_.offset() + run.start) * width();
  const uint64_t fetched = storage_.mapping() != nullptr ? cache_line : cheap_gap;
  const uint64_t left = divide_up(fetched - address % fetched, width());
  return (element / slice + std::min(left, run.count)) * slice;
}

ElementReader::ByteRange ElementReader::bytes_under(const Box& box) const {
  const uint64_t lowest = box.lowest();
  if (bits_ == 4) return {origin_ + lowest / 2, divide_up(lowest % 2 + box.extent(), 2)};
  return {origin_ + lowest * width(), box.extent() * width()};
}

// Whether fetching everything under the box wastes little.
bool ElementReader::is_dense(const Box& box) const {
  return bytes_under(box).length <= box.count() * width() + (run_count(box) - 1) * cheap_gap;
}

void ElementReader::copy(const Box& box, const std::byte* source, std::byte* out) const {
  if (bits_ == 4) {
    gather_nibbles(box, source, out);
  } else {
    gather(box, width(), source, out);
  }
}

void ElementReader::read(uint64_t first, uint64_t count, std::byte* out) const {
  if (const std::byte* mapping = storage_.mapping()) {
    touch_mapping(storage_, [&] {
      for_each_box(layout_, first, count,
                   [&](const Box& box) { copy(box, mapping + origin_, out); });
    });
  } else {
    for_each_box(layout_, first, count, [&](const Box& box) { read_unmapped(box, out); });
  }
}

void ElementReader::read_unmapped(const Box& box, std::byte* out) const {
  const auto needs_no_window = [&](const Box& piece) { return bits_ >= 8 && is_one_run(piece); };
  const auto takes_one_read = [&](const Box& piece) {
    return needs_no_window(piece) || (bytes_under(piece).length <= window_size && is_dense(piece));
  };
  split_box(box, takes_one_read, [&](const Box& piece) {
    const auto [offset, length] = bytes_under(piece);
    if (needs_no_window(piece))
      return storage_.read(offset, {out + piece.target * width(), length});

    const Scratch window(length);
    storage_.read(offset, window.bytes());
    Box in_window = piece;
    in_window.source -= bits_ == 4 ? piece.lowest() / 2 * 2 : piece.lowest();
    copy(in_window, window.data(), out);
  });
}

// No reader is tracked. Whichever read crosses a multiple of the step asks for a later step, so a
// sequential reader keeps a constant distance in flight, and a read elsewhere costs only itself.
void ElementReader::prefetch_after(uint64_t first, uint64_t count) const {
  const uint64_t step = prefetch_step / width();
  const uint64_t begin = (first / step + 1) * step;
  const uint64_t end = first + count;
  const uint64_t total = layout_.count();
  if (end < begin) return;

  // The distance builds up over the first steps, so that `head` does not pay for all of it.
  const auto frontier = [&](uint64_t position) {
    const uint64_t passed = position / step * step;
    return std::min(total, passed + std::min(passed, prefetch_distance / width()));
  };
  const uint64_t from = std::max(frontier(first), std::min(total, end));
  const uint64_t to = frontier(end);
  if (from >= to) return;
  for_each_box(layout_, from, to - from, [&](const Box& box) {
    // A sparse box would cost a call for each row, or fetch far more than it uses.
    const auto [offset, length] = bytes_under(box);
    if (length / 16 <= box.count() * width()) storage_.prefetch(offset, length);
  });
}

}  // namespace stfs
