#include "view/stored_elements.h"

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

StoredElements::ByteRange StoredElements::bytes_under(const Box& box) const {
  const uint64_t lowest = box.lowest();
  if (is_nibbles()) return {origin_ + lowest / 2, divide_up(lowest % 2 + box.extent(), 2)};
  return {origin_ + lowest * width(), box.extent() * width()};
}

// Whether fetching everything under the box wastes little.
bool StoredElements::is_dense(const Box& box) const {
  return bytes_under(box).length <= box.count() * width() + (run_count(box) - 1) * cheap_gap;
}

void StoredElements::copy(const Box& box, const std::byte* source, std::byte* out) const {
  if (is_nibbles()) {
    gather_nibbles(box, source, out);
  } else {
    stfs::gather(box, width(), source, out);
  }
}

void StoredElements::gather(const Layout& layout, uint64_t first, uint64_t count,
                            std::byte* out) const {
  if (const std::byte* mapping = storage_.mapping()) {
    touch_mapping(storage_, [&] {
      for_each_box(layout, first, count,
                   [&](const Box& box) { copy(box, mapping + origin_, out); });
    });
  } else {
    for_each_box(layout, first, count, [&](const Box& box) { read_unmapped(box, out); });
  }
  if (!encoding_.is_plain()) decode(encoding_, dtype(), {out, count * width()});
}

void StoredElements::read_unmapped(const Box& box, std::byte* out) const {
  const auto needs_no_window = [&](const Box& piece) { return !is_nibbles() && is_one_run(piece); };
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
    in_window.source -= is_nibbles() ? piece.lowest() / 2 * 2 : piece.lowest();
    copy(in_window, window.data(), out);
  });
}

void StoredElements::prefetch(const Box& box) const {
  // A sparse box would cost a call for each row, or fetch far more than it uses.
  const auto [offset, length] = bytes_under(box);
  if (length / 16 <= box.count() * width()) storage_.prefetch(offset, length);
}

std::optional<Elements::Placement> StoredElements::placement() const {
  return encoding_.is_plain() ? std::optional(Placement{&storage_, origin_}) : std::nullopt;
}

uint64_t StoredElements::fetched_together(uint64_t element) const {
  if (is_nibbles()) return 0;
  const uint64_t fetched = storage_.mapping() != nullptr ? cache_line : cheap_gap;
  return divide_up(fetched - (origin_ + element * width()) % fetched, width());
}

ElementsPtr StoredElements::packed_bytes() const {
  return std::make_shared<StoredElements>(storage_, origin_, Dtype::u8);
}

}  // namespace stfs
