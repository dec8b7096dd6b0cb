#include "view/joined_elements.h"

#include <unordered_set>

#include "base/checked.h"
#include "base/error.h"
#include "runtime/cache.h"
#include "view/computed_elements.h"
#include "view/tensor_content.h"

namespace stfs {
namespace {

constexpr Cache<const Tensor> open_pieces(16 * MiB);
constexpr uint64_t size_of_open_piece = 512;

// Any tensor's values in row-major order, for a piece that cannot be gathered by strides alone.
class FlatValues final : public ComputedElements {
 public:
  explicit FlatValues(const Tensor& tensor) : ComputedElements(tensor.dtype()), content_(tensor) {
    draw_on(tensor);
  }

 private:
  void compute(uint64_t first, uint64_t count, std::byte* out) const override {
    content_.read(first * width(), {out, count * width()});
  }

  TensorContent content_;
};

Tensor with_plain_strides(Tensor tensor) {
  const auto has_one_stride = [](const Axis& axis) { return axis.run_count() == 1; };
  if (tensor.is_unchanged() && (tensor.elements->placement() || JoinedElements::under(tensor)) &&
      std::ranges::all_of(tensor.layout.axes(), has_one_stride))
    return tensor;
  return {std::make_shared<FlatValues>(tensor), Layout::row_major(tensor.layout.shape())};
}

// A box of a row-major array, each of whose sides runs along one axis.
class AlignedBox {
 public:
  AlignedBox(const Box& box, const Layout& whole) : box_(box), rank_(whole.rank()) {
    const std::span<const Axis> axes = whole.axes();
    uint64_t rest = box.source;
    for (size_t axis = rank_; axis-- > 0;) {
      const uint64_t length = std::max<uint64_t>(axes[axis].size(), 1);
      const uint64_t first = std::exchange(rest, rest / length) % length;
      walks_[axis] = {static_cast<int64_t>(first), 0, no_side};
      region_[axis] = {first, first + 1};
    }
    for (size_t side = 0; side < box.rank && is_aligned_; ++side)
      is_aligned_ = box.sides[side].count == 1 || align(side, axes);
  }

  bool is_aligned() const { return is_aligned_; }
  Region region() const { return Region(region_).first(rank_); }

  // Cuts the box down to a region. False if its steps pass over that region.
  bool clip(Region region, Box& share) const {
    share.target = box_.target;
    share.rank = box_.rank;
    std::copy_n(box_.sides.begin(), box_.rank, share.sides.begin());
    for (size_t axis = 0; axis < rank_; ++axis) {
      const Walk& walk = walks_[axis];
      if (walk.side == no_side) continue;
      Side& side = share.sides[walk.side];
      const Interval taken = walk.steps_inside(region[axis]);
      const uint64_t end = std::min(taken.end, side.count);
      if (taken.begin >= end) return false;
      side.count = end - taken.begin;
      share.target += taken.begin * side.target_step;
    }
    return true;
  }

  // Points a clipped box at the piece that fills the region.
  void aim(Region region, const Layout& piece, Box& share) const {
    share.source = piece.offset();
    for (size_t axis = 0; axis < rank_; ++axis) {
      const Walk& walk = walks_[axis];
      const Run& stored = piece.axes()[axis].run(0);
      uint64_t position = walk.first;
      if (walk.side != no_side) {
        position += walk.steps_inside(region[axis]).begin * walk.step;
        Side& side = share.sides[walk.side];
        side.source_step = side.count > 1 ? walk.step * stored.step : 1;
      }
      share.source += stored.at(position - region[axis].begin);
    }
  }

 private:
  static constexpr size_t no_side = SIZE_MAX;

  // The positions first, first + step, ... along one axis.
  struct Walk {
    int64_t first;
    int64_t step;
    size_t side;

    Interval steps_inside(Interval interval) const {
      const int64_t low = static_cast<int64_t>(interval.begin) - first;
      const int64_t high = static_cast<int64_t>(interval.end - 1) - first;
      const uint64_t pace = std::abs(step);
      const int64_t nearest = step > 0 ? low : -high;
      const uint64_t furthest = step > 0 ? high : -low;
      return {divide_up(std::max<int64_t>(nearest, 0), pace), furthest / pace + 1};
    }
  };

  bool align(size_t side, std::span<const Axis> axes) {
    const auto [count, source_step, target_step] = box_.sides[side];
    const uint64_t pace = std::abs(source_step);
    const auto found = std::ranges::find_if(
        axes, [&](const Axis& axis) { return axis.size() > 1 && axis.pace() <= pace; });
    const uint64_t unit = found != axes.end() ? found->pace() : 0;
    if (unit == 0 || pace % unit != 0) return false;
    const size_t axis = found - axes.begin();
    Walk& walk = walks_[axis];
    if (walk.side != no_side) return false;
    walk.side = side;
    walk.step = source_step / static_cast<int64_t>(unit);
    const auto last = static_cast<uint64_t>(Run{walk.first, count, walk.step}.at(count - 1));
    const auto first = static_cast<uint64_t>(walk.first);
    region_[axis] = {std::min(first, last), std::max(first, last) + 1};
    return last < found->size();
  }

  const Box& box_;
  const size_t rank_;
  bool is_aligned_ = true;
  std::array<Walk, max_rank> walks_;
  std::array<Interval, max_rank> region_;
};

}  // namespace

JoinedElements::JoinedElements(Dtype dtype, Pieces pieces, const Source& home)
    : Elements(dtype), pieces_(std::move(pieces)), whole_(Layout::row_major(tiling().shape())) {
  const Shape& shape = tiling().shape();
  const size_t first_long_axis =
      std::ranges::find_if(shape, [](uint64_t length) { return length > 1; }) - shape.begin();
  std::unordered_set<const Source*> seen;
  for (const uint32_t number : tiling().pieces()) {
    if (seen.insert(&file_of(number)).second) sources_.push_back(&file_of(number));
    for (size_t axis = first_long_axis + 1; axis < shape.size(); ++axis)
      lies_in_runs_ &= tiling().region_of(number)[axis].size() == shape[axis];
  }
  for (const Source* file : std::exchange(pieces_.further_files, {})) {
    if (seen.insert(file).second) sources_.push_back(file);
  }
  if (sources_.empty()) sources_.push_back(&home);
}

JoinedElements::~JoinedElements() {
  open_pieces.forget(this);
}

std::shared_ptr<const Tensor> JoinedElements::piece(uint32_t number) const {
  return open_pieces.get({this, number}, size_of_open_piece, [&] {
    try {
      return std::make_shared<const Tensor>(
          with_plain_strides(pieces_.open(number, tiling().region_of(number))));
    } catch (const Damage& damage) {
      file_of(number).verify();
      throw Damage(damage.what(), EIO);
    }
  });
}

const Source* JoinedElements::file_at(uint64_t element) const {
  const Source* file = nullptr;
  for_each_share_of_run(element, 1, [&](const Elements& piece, const Box& share) {
    if (const auto* inner = dynamic_cast<const JoinedElements*>(&piece)) {
      file = inner->file_at(share.source);
    } else if (piece.sources().size() == 1) {
      file = piece.sources().front();
    }
  });
  return file;
}

// Does nothing, and returns false, if a side of the box wraps around from one row into the next.
bool JoinedElements::try_for_each_share(const Box& box, ShareVisitor visit) const {
  const AlignedBox aligned(box, whole_);
  if (!aligned.is_aligned()) return false;
  Box share;
  tiling().for_each_meeting(aligned.region(), [&](uint32_t number) {
    const Region region = tiling().region_of(number);
    if (!aligned.clip(region, share)) return;
    const std::shared_ptr<const Tensor> opened = piece(number);
    aligned.aim(region, opened->layout, share);
    visit(*opened->elements, share);
  });
  return true;
}

// The boxes of the whole's own layout are all aligned.
void JoinedElements::for_each_share_of_run(uint64_t first, uint64_t count,
                                           ShareVisitor visit) const {
  for_each_box(whole_.rank() > 0 ? whole_ : whole_.simplified(), first, count,
               [&](const Box& box) { try_for_each_share(box, visit); });
}

void JoinedElements::gather(const Box& box, std::byte* out) const {
  std::byte* target = out;
  const auto gather_share = [&](const Elements& piece, const Box& share) {
    piece.gather(share, target);
    piece.verify_what_was_read();
  };
  if (try_for_each_share(box, gather_share)) return;
  const auto read_run = [&](uint64_t offset, MutableBytes run) {
    target = run.data();
    for_each_share_of_run(offset / width(), run.size() / width(), gather_share);
  };
  Runs(dtype()).gather(box, read_run, out);
}

// Only a piece's own header says where its values are, so this hint may wait for that header.
void JoinedElements::prefetch(const Box& box) const {
  const auto hint = [](const Elements& piece, const Box& share) { piece.prefetch(share); };
  try {
    if (!try_for_each_share(box, hint) && box.is_one_run())
      for_each_share_of_run(box.source, box.count(), hint);
  } catch (const Damage&) {
    // A read that needs the piece will say so.
  }
}

std::optional<Elements::Placement> JoinedElements::placement_of(uint64_t first,
                                                                uint64_t count) const {
  if (!lies_in_runs_) return std::nullopt;
  std::optional<Placement> run;
  bool is_one_run = true;
  for_each_share_of_run(first, count, [&](const Elements& piece, const Box& share) {
    std::optional<Placement> place = piece.placement();
    is_one_run &= place && share.is_one_run();
    if (!is_one_run) return;
    place->origin += (share.source - share.target) * width();
    is_one_run = !run || (run->storage == place->storage && run->origin == place->origin);
    run = place;
  });
  return is_one_run ? run : std::nullopt;
}

uint64_t JoinedElements::fetch_length() const {
  return (sources_.front()->mapping() != nullptr ? 256 : cheap_gap_in_bytes) / width();
}

std::string file_of_position(const Tensor& tensor, std::span<const uint64_t> position) {
  const JoinedElements* joined = JoinedElements::under(tensor);
  if (joined == nullptr) return "";
  int64_t element = tensor.layout.offset();
  for (size_t axis = 0; axis < position.size(); ++axis)
    element += tensor.layout.axes()[axis].offset_of(position[axis]);
  const Source* file = joined->file_at(element);
  return file != nullptr ? file->path() : "";
}

}  // namespace stfs
