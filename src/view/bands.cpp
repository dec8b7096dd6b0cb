#include "view/bands.h"

#include <algorithm>

#include "runtime/parallel.h"
#include "view/spill.h"

namespace stfs {
namespace {

constexpr uint64_t largest_band = 64 * MiB;
// Three readers can each have a band, and the budget still has room for the blocks that they read.
constexpr Cache<Pages> bands(3 * largest_band + MiB, CacheBase::Expiry::when_idle);
// An ordinary request covers a smaller band by itself.
constexpr uint64_t smallest_band = 256 * KiB;
constexpr uint64_t least_for_a_thread = 1 * MiB;
// Each is counted as 1 MiB, which bounds their number.
constexpr Cache<Pages> spilled_bands(3 * MiB, CacheBase::Expiry::when_idle);

// A list of positions is runs of one element each, whose own steps mean nothing.
uint64_t pace_of(const Axis& axis) {
  if (axis.run(0).count > 1) return axis.pace();
  uint64_t widest = 0;
  for (size_t i = 1; i < std::min<size_t>(axis.run_count(), 8); ++i)
    widest = std::max<uint64_t>(widest, std::abs(axis.run(i).start - axis.run(i - 1).start));
  return widest;
}

bool is_costly_to_read_again(const Elements& elements) {
  const std::optional<Elements::Placement> place = elements.placement();
  return place && (place->storage->is_stream() || place->storage->source().is_remote());
}

}  // namespace

// The rows are the positions of the axis that is densest in storage, with all the axes after it.
Bands::Bands(const Elements& elements, const Layout& layout)
    : elements_(elements), layout_(layout) {
  if (layout.rank() < 2) return;
  const std::span<const Axis> axes = layout.axes();
  size_t densest = axes.size() - 1;
  for (size_t i = densest; i-- > 0;) {
    if (pace_of(axes[i]) > 0 && pace_of(axes[i]) < pace_of(axes[densest])) densest = i;
  }
  const uint64_t pace = pace_of(axes[densest]);
  if (densest == axes.size() - 1 || pace == 0) return;

  row_length_ = 1;
  for (const Axis& axis : axes.subspan(densest + 1)) row_length_ *= axis.size();
  const uint64_t row_size = row_length_ * elements.width();
  uint64_t rows = std::min(elements.fetch_length() / pace, axes[densest].size());
  is_spilled_ = rows * row_size > 2 * largest_band && is_costly_to_read_again(elements) &&
                can_spill(rows * row_size);
  if (!is_spilled_) rows = std::min(rows, largest_band / row_size);
  if (rows > 1 && rows * row_size >= smallest_band) band_length_ = rows * row_length_;
}

Bands::~Bands() {
  if (are_used()) is_spilled_ ? spilled_bands.forget(this) : bands.recycle(this);
}

void Bands::read(uint64_t first, uint64_t count, std::byte* out) const {
  if (!are_used()) return elements_.read(layout_, first, count, out);
  const size_t width = elements_.width();
  while (count > 0) {
    const uint64_t inside = first % band_length_;
    const uint64_t taken = std::min(count, band_length_ - inside);
    if (const BandPtr band =
            taken < band_length_ ? band_for(first * width, taken * width, taken) : nullptr) {
      std::copy_n(band->bytes().data() + inside * width, taken * width, out);
    } else {
      elements_.read(layout_, first, taken, out);
    }
    first += taken;
    count -= taken;
    out += taken * width;
  }
}

bool Bands::lend(uint64_t offset, size_t length, FunctionRef<void(Bytes)> borrow) const {
  const uint64_t size = band_size();
  if (!are_used() || offset % size + length > size) return false;
  const BandPtr band = band_for(offset, length, 0);
  if (band) borrow(band->bytes().subspan(offset % size, length));
  return band != nullptr;
}

// The band that holds this range of the output. Null if the range is better read directly, which
// takes `wanted` elements.
Bands::BandPtr Bands::band_for(uint64_t offset, uint64_t length, uint64_t wanted) const {
  const uint64_t size = band_size();
  const uint64_t number = offset / size;
  std::unique_lock lock(mutex_);
  // A reader who has come a whole row's way is trusted to go on.
  const bool goes_on = readers_.follow(offset, length).before >= row_length_ * elements_.width();
  lock.unlock();
  const Cache<Pages>& cache = is_spilled_ ? spilled_bands : bands;
  if (BandPtr band = cache.find({this, number})) return band;
  // A whole row takes a pass over all that is stored, which may as well make the only band.
  const bool is_whole_pass =
      is_spilled_ && wanted >= row_length_ && band_length_ == layout_.count();
  if (!goes_on && !is_whole_pass && !has_paid_for(number, wanted)) return nullptr;
  // A reader reuses the band that it has left behind. It keeps the last one, since requests arrive
  // a little out of order.
  if (number >= 2) cache.recycle(this, number - 2, number - 2);
  const BandPtr made =
      cache.make_ahead({this, number}, is_spilled_ ? MiB : size, [&](BandPtr band) {
        if (is_spilled_) {
          band = make_spill(size);
        } else if (!band) {
          band = std::make_shared<Pages>(size);
          // A transposition writes to many pages at once, so huge pages spare it many TLB misses.
          madvise(band->bytes().data(), size, MADV_HUGEPAGE);
        }
        fill(number, band->bytes().data());
        elements_.verify_what_was_read();
        return band;
      });
  return made ? made : cache.find({this, number});
}

// Whether direct reads have cost as much as making the band would. A band takes one visit to the
// storage for each element of a row; a piece of the band takes one for each of its elements, up to
// that many.
bool Bands::has_paid_for(uint64_t number, uint64_t wanted) const {
  const std::lock_guard lock(mutex_);
  Demand& demand = demands_[number % demands_.size()];
  if (demand.band != number) demand = {number};
  if (demand.visits >= row_length_) {
    demand.visits = 0;
    return true;
  }
  demand.visits += wanted;
  return false;
}

// Each thread takes its own share of the stored rows, so that none is visited twice.
void Bands::fill(uint64_t number, std::byte* out) const {
  const uint64_t first = number * band_length_;
  const uint64_t count = std::min(band_length_, layout_.count() - first);
  const size_t threads =
      std::clamp<size_t>(count * elements_.width() / least_for_a_thread, 1, useful_cores());
  parallel_for(threads, [&](size_t thread) {
    for_each_box(layout_, first, count, [&](const Box& box) {
      if (const Box share = share_of(box, thread, threads); share.count() > 0)
        elements_.gather(share, out);
    });
  });
  elements_.finish({out, count * elements_.width()});
}

}  // namespace stfs
