// Tensors that edits make of other tensors: joined end to end, stacked, or with some positions
// replaced. Each is JoinedElements, so nothing is copied, and nothing is read until it is asked
// for.
#pragma once

#include "view/steps.h"

namespace stfs {

// The parts have one dtype, which is not packed, and differ at most in the length of the first
// axis.
Tensor concatenated(std::vector<Tensor> parts);
// The parts have one dtype and one shape. The result has a new first axis.
Tensor stacked(std::vector<Tensor> parts);

// Row-major values that are held in memory. `source` is the file that they count as a part of.
Tensor tensor_in_memory(std::string bytes, Dtype dtype, const Shape& shape, const Source& source);

// The positions of a tensor that a view's indexes and transpositions pick.
class Picked {
 public:
  // Fails as `apply_steps` does. Steps from the first reduction on are not looked at.
  Picked(const Shape& shape, std::span<const Step> steps, ListReader* lists = nullptr);

  // Neighbouring positions of one axis of the tensor, and where they are on an axis of the view.
  struct Stretch {
    uint64_t begin;
    uint64_t end;
    Run in_view;
  };
  struct OnAxis {
    std::optional<size_t> view_axis;  // Nothing if there is only one position.
    std::vector<Stretch> stretches;   // In the view's order.
  };

  const Shape& view_shape() const { return view_shape_; }
  const OnAxis& on_axis(size_t axis) const { return axes_[axis]; }
  bool repeats_one_position() const;  // As [3and3] does. No axis of the tensor then shows that.

 private:
  Shape view_shape_;
  std::vector<OnAxis> axes_;
};

// Whether each position of the shape is picked at least once.
bool cover(const Shape& shape, std::span<const Picked> picks);

// `values[i]` has the view's shape of `picks[i]`, and the base's dtype. Where picks meet, the later
// counts, and `on_overlap` is told of the two, which may be one that repeats a position.
using OverlapHandler = FunctionRef<void(size_t earlier, size_t later, const Shape& position)>;
Tensor overlaid(Tensor base, std::vector<Picked> picks, std::vector<Tensor> values,
                OverlapHandler on_overlap);

}  // namespace stfs
