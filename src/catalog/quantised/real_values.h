// The Elements of a quantised weight. A box is cut into tiles, each tile is decoded from its
// own codes and scales, and the box's elements are copied out of the tile. Rows in order
// skip that copy.
#pragma once

#include "catalog/quantised/recipe.h"
#include "view/computed_elements.h"

namespace stfs::quantised {

class RealValues final : public ComputedElements {
 public:
  // The values are computed as F32, and rounded once to any other `dtype`.
  explicit RealValues(const Recipe& recipe, Dtype dtype = Dtype::f32);

  void gather(const Box& box, std::byte* out) const override;
  void prefetch(const Box& box) const override;
  uint64_t fetch_length() const override;
  ElementsPtr converted_to(Dtype dtype) const override;

 private:
  void compute(uint64_t first, uint64_t count, std::byte* out) const override;

  Recipe recipe_;
};

}  // namespace stfs::quantised
