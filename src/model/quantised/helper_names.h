// What the names of a quantised model's other tensors mean. They are matched whole, since many real
// parameters only sound like helpers: `key_norm.scale`, `logit_scale`, `hc_attn_scale`.
#pragma once

#include "model/quantised/layer.h"

namespace stfs::quantised {

// A tensor that no scheme has taken.
enum class Leftover {
  kept,      // It is a part of the model.
  dropped,   // It serves only quantised arithmetic, as the scale of an activation does.
  orphaned,  // It is a weight's helper, but that weight is not there as codes.
  unscaled,  // It is a weight's codes.
};

Leftover classify_leftover(const Layer& layer, const Layer::Member& member, bool is_beside_codes);

// Whether the leaf, beside a quantised weight, says that it has a part in that weight's values.
bool is_factor_of_weight(std::string_view leaf);

}  // namespace stfs::quantised
