#include "view/splice.h"

#include <set>

#include "base/checked.h"
#include "base/error.h"
#include "view/computed_elements.h"
#include "view/joined_elements.h"

namespace stfs {
namespace {

// An index with steps on several axes cuts a tensor into very many boxes.
constexpr uint64_t most_boxes = 1'000'000;

[[noreturn]] void refuse_scattered() {
  fail(EFBIG,
       "the indexes cut the tensor into over a million boxes; replace a whole range of it instead");
}

class HeldValues final : public ComputedElements {
 public:
  HeldValues(std::string bytes, Dtype dtype, const Source* source)
      : ComputedElements(dtype), bytes_(std::move(bytes)) {
    draw_on(source);
  }

 private:
  void compute(uint64_t first, uint64_t count, std::byte* out) const override {
    std::memcpy(out, bytes_.data() + first * width(), count * width());
  }

  std::string bytes_;
};

// Collects pieces that are made from a few tensors, and cover the whole by construction.
class Joiner {
 public:
  explicit Joiner(const Shape& shape) : pieces_{Tiling(shape)} {
    if (!element_count(shape)) fail(EFBIG, "the number of elements overflows");
  }

  void add(const Shape& start, const Shape& sizes, const Tensor& from) {
    if (!pieces_.tiling.add(start, sizes)) fail(EINVAL, "a part does not fit");
    pieces_.files.push_back(&from.source());
  }

  void draw_on(const Tensor& input) {
    std::ranges::copy(input.elements->sources(), std::back_inserter(pieces_.further_files));
  }

  Tensor finish(Dtype dtype, std::function<Tensor(uint32_t, Region)> open) && {
    if (pieces_.tiling.prove()) fail(EINVAL, "the parts do not cover the tensor");
    Layout layout = Layout::row_major(pieces_.tiling.shape());
    pieces_.open = std::move(open);
    const Source& home = *pieces_.further_files.front();
    return {std::make_shared<JoinedElements>(dtype, std::move(pieces_), home), std::move(layout)};
  }

 private:
  JoinedElements::Pieces pieces_;
};

// Cuts an array into boxes, in each of which the same stretches of the same picks lie.
class Cutter {
 public:
  struct Hit {
    uint32_t pick;
    uint32_t stretch;  // On the axis that was cut last.

    bool operator<(const Hit& other) const {
      return std::pair(pick, stretch) < std::pair(other.pick, other.stretch);
    }
  };
  // The hits are in the order of the picks. With none, no pick reaches the box.
  using Visitor = FunctionRef<void(const Shape& start, const Shape& sizes, std::span<const Hit>)>;

  static void for_each_box(const Shape& shape, std::span<const Picked> picks, Visitor visit) {
    std::vector<Hit> all;
    for (uint32_t pick = 0; pick < picks.size(); ++pick) {
      if (element_count(picks[pick].view_shape()) != 0) all.push_back({pick, 0});
    }
    Cutter(shape, picks, visit).cut(0, all);
  }

 private:
  Cutter(const Shape& shape, std::span<const Picked> picks, Visitor visit)
      : shape_(shape), picks_(picks), visit_(visit), start_(shape.size()), sizes_(shape) {}

  // A pick is among `hits` once for each way in which it reaches the box so far.
  void cut(size_t axis, std::span<const Hit> hits) {
    if (axis == shape_.size() || hits.empty()) return visit_(start_, sizes_, hits);
    struct Edge {
      uint64_t position;
      bool is_start;
      Hit hit;
    };
    std::vector<Edge> edges;
    for (const Hit& above : hits) {
      const std::vector<Picked::Stretch>& stretches = picks_[above.pick].on_axis(axis).stretches;
      pay(stretches.size());
      for (uint32_t i = 0; i < stretches.size(); ++i) {
        edges.push_back({stretches[i].begin, true, {above.pick, i}});
        edges.push_back({stretches[i].end, false, {above.pick, i}});
      }
    }
    std::ranges::sort(edges, {}, &Edge::position);
    std::multiset<Hit> open;
    auto edge = edges.begin();
    for (uint64_t position = 0; position < shape_[axis]; position += sizes_[axis]) {
      for (; edge != edges.end() && edge->position == position; ++edge)
        edge->is_start ? void(open.insert(edge->hit)) : void(open.erase(open.find(edge->hit)));
      start_[axis] = position;
      sizes_[axis] = (edge != edges.end() ? edge->position : shape_[axis]) - position;
      pay(open.size());
      cut(axis + 1, std::vector(open.begin(), open.end()));
    }
    start_[axis] = 0;
    sizes_[axis] = shape_[axis];
  }

  void pay(uint64_t work) {
    if ((work_ += work) > 4 * most_boxes) refuse_scattered();
  }

  const Shape& shape_;
  std::span<const Picked> picks_;
  Visitor visit_;
  Shape start_;
  Shape sizes_;
  uint64_t work_ = 0;
};

bool moves_in_storage(const Axis& axis) {
  for (size_t i = 0; i < axis.run_count(); ++i) {
    const Run& run = axis.run(i);
    if (run.start != axis.offset_of(0) || (run.count > 1 && run.step != 0)) return true;
  }
  return false;
}

// The part of a view's values that goes to a region, with the tensor's own axes.
Tensor values_for(Region region, const Picked& pick, Tensor values) {
  int64_t offset = values.layout.offset();
  std::vector<bool> is_used(values.layout.rank());
  std::vector<Axis> axes;
  for (size_t axis = 0; axis < region.size(); ++axis) {
    const auto& [view_axis, stretches] = pick.on_axis(axis);
    if (!view_axis) {
      axes.emplace_back(Run{0, 1});
      continue;
    }
    const uint64_t begin = region[axis].begin;
    const auto stretch = std::find_if(stretches.rbegin(), stretches.rend(), [&](const auto& each) {
      return each.begin <= begin && begin < each.end;
    });
    const Run wanted{stretch->in_view.at(begin - stretch->begin), region[axis].size(),
                     stretch->in_view.step};
    values.layout.select(*view_axis, {&wanted, 1});
    axes.push_back(values.layout.axes()[*view_axis]);
    is_used[*view_axis] = true;
  }
  for (size_t axis = 0; axis < is_used.size(); ++axis) {
    if (!is_used[axis]) offset += values.layout.axes()[axis].offset_of(0);
  }
  values.layout = Layout(offset, std::move(axes));
  return values;
}

}  // namespace

Tensor concatenated(std::vector<Tensor> parts) {
  if (parts.size() == 1) return std::move(parts.front());
  Shape shape = parts.front().layout.shape();
  shape[0] = 0;
  for (const Tensor& part : parts)
    shape[0] = checked_add(shape[0], part.layout.axes()[0].size()).value_or(UINT64_MAX);
  Joiner joiner(shape);
  Shape start(shape.size());
  for (const Tensor& part : parts) {
    joiner.add(start, part.layout.shape(), part);
    joiner.draw_on(part);
    start[0] += part.layout.axes()[0].size();
  }
  const Dtype dtype = parts.front().dtype();
  return std::move(joiner).finish(
      dtype, [all = std::move(parts)](uint32_t number, Region) { return all[number]; });
}

Tensor stacked(std::vector<Tensor> parts) {
  for (Tensor& part : parts) part.layout.insert_axis(0);
  return concatenated(std::move(parts));
}

Tensor tensor_in_memory(std::string bytes, Dtype dtype, const Shape& shape, const Source& source) {
  return {std::make_shared<HeldValues>(std::move(bytes), dtype, &source), Layout::row_major(shape)};
}

// Each axis is probed with an array whose elements' offsets are their positions on that axis.
Picked::Picked(const Shape& shape, std::span<const Step> steps, ListReader* lists) {
  std::vector<Step> moves;
  for (const Step& step : steps) {
    if (std::holds_alternative<Reduction>(step)) break;
    if (std::holds_alternative<Index>(step) || std::holds_alternative<Transpose>(step))
      moves.push_back(step);
  }
  static const auto no_values = std::make_shared<const HeldValues>("", Dtype::u8, nullptr);
  const auto probe = [&](const Shape& strides) {
    return apply_steps({no_values, Layout::strided(shape, strides)}, moves, lists).layout;
  };
  view_shape_ = probe(Shape(shape.size())).shape();
  axes_.resize(shape.size());
  for (size_t axis = 0; axis < shape.size() && element_count(view_shape_) != 0; ++axis) {
    Shape strides(shape.size());
    strides[axis] = 1;
    const Layout layout = probe(strides);
    auto& [view_axis, stretches] = axes_[axis];
    int64_t first = layout.offset();
    for (size_t i = 0; i < layout.rank(); ++i) {
      const Axis& each = layout.axes()[i];
      if (moves_in_storage(each)) {
        view_axis = i;
      } else {
        first += each.offset_of(0);
      }
    }
    const Axis positions = view_axis ? layout.axes()[*view_axis] : Axis(Run{0, 1});
    int64_t in_view = 0;
    for (size_t i = 0; i < positions.run_count(); ++i) {
      const Run& run = positions.run(i);
      const uint64_t length = std::abs(run.step) == 1 ? run.count : 1;
      if (stretches.size() + run.count / length > most_boxes) refuse_scattered();
      for (uint64_t done = 0; done < run.count; done += length) {
        const uint64_t lowest = run.step < 0 ? done + length - 1 : done;
        const uint64_t begin = first + run.at(lowest);
        stretches.push_back(
            {begin, begin + length,
             Run{in_view + static_cast<int64_t>(lowest), length, run.step < 0 ? -1 : 1}});
      }
      in_view += static_cast<int64_t>(run.count);
    }
  }
}

bool Picked::repeats_one_position() const {
  uint64_t count = 1;
  for (const OnAxis& axis : axes_) count *= axis.view_axis ? view_shape_[*axis.view_axis] : 1;
  return count < element_count(view_shape_);
}

bool cover(const Shape& shape, std::span<const Picked> picks) {
  bool has_hole = false;
  Cutter::for_each_box(shape, picks,
                       [&](const Shape&, const Shape& sizes, std::span<const Cutter::Hit> hits) {
                         has_hole |= hits.empty() && element_count(sizes) != 0;
                       });
  return !has_hole;
}

Tensor overlaid(Tensor base, std::vector<Picked> picks, std::vector<Tensor> values,
                OverlapHandler on_overlap) {
  constexpr uint32_t no_pick = UINT32_MAX;
  const Shape shape = base.layout.shape();
  Joiner joiner(shape);
  joiner.draw_on(base);
  for (const Tensor& each : values) joiner.draw_on(each);
  std::vector<uint32_t> pick_of_piece;
  Cutter::for_each_box(
      shape, picks, [&](const Shape& start, const Shape& sizes, std::span<const Cutter::Hit> hits) {
        if (pick_of_piece.size() == most_boxes) refuse_scattered();
        const uint32_t pick = pick_of_piece.emplace_back(hits.empty() ? no_pick : hits.back().pick);
        if (hits.size() > 1 || (pick != no_pick && picks[pick].repeats_one_position()))
          on_overlap(hits.front().pick, pick, start);
        joiner.add(start, sizes, pick == no_pick ? base : values[pick]);
      });
  const Dtype dtype = base.dtype();
  return std::move(joiner).finish(
      dtype, [base = std::move(base), picks = std::move(picks), values = std::move(values),
              pick_of_piece = std::move(pick_of_piece)](uint32_t number, Region region) {
        const uint32_t pick = pick_of_piece[number];
        if (pick != no_pick) return values_for(region, picks[pick], values[pick]);
        Tensor kept = base;
        for (size_t axis = 0; axis < region.size(); ++axis) {
          const Run run{static_cast<int64_t>(region[axis].begin), region[axis].size()};
          kept.layout.select(axis, {&run, 1});
        }
        return kept;
      });
}

}  // namespace stfs
