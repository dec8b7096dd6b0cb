#include "model/quantised/helper_names.h"

#include "base/text.h"
#include "model/quantised/parts.h"

namespace stfs::quantised {
namespace {

bool is_only_for_weights(std::string_view leaf) {
  return leaf.ends_with("_scale_inv") || leaf.find("quant_state.bitsandbytes__") != leaf.npos ||
         leaf.starts_with("weight.nested_") ||
         is_one_of(leaf, {"weight.absmax", "weight.quant_map"}) ||
         is_one_of(leaf,
                   {"weight_scale", "weight_scale_2", "weight_global_scale", "weight_zero_point",
                    "weight_shape", "weight_g_idx", "weight_format", "scale_weight",
                    "qscale_weight", "qzeros", "g_idx", "SCB", "comfy_quant", "pre_quant_scale"});
}

bool is_for_activations(std::string_view leaf) {
  return leaf.ends_with("_activation_scale") ||
         is_one_of(leaf, {"input_scale", "input_zero_point", "input_global_scale", "input_scale_ub",
                          "output_scale", "output_zero_point", "activation_scale", "scale_input",
                          "k_bias", "v_bias"});
}

}  // namespace

bool is_factor_of_weight(std::string_view leaf) {
  return leaf.starts_with("weight_") || leaf.starts_with("weight.") || is_only_for_weights(leaf) ||
         is_one_of(leaf, {"global_scale", "scales", "biases", "zeros", "scale"});
}

Leftover classify_leftover(const Layer& layer, const Layer::Member& member, bool is_beside_codes) {
  const std::string_view leaf = member.leaf;
  const Entry& entry = *member.entry;
  if (is_one_of(leaf, {"k_scale", "v_scale", "q_scale", "kv_scale", "qscale_act", "scaled_fp8"}))
    return Leftover::dropped;
  if (is_beside_codes && is_for_activations(leaf)) return Leftover::dropped;
  const bool is_block_scales =
      leaf.ends_with("scales") && (entry.dtype() == Dtype::u8 || entry.dtype() == Dtype::f8_e8m0);
  if (is_only_for_weights(leaf) || is_block_scales) return Leftover::orphaned;
  // These two are common words, so alone they mean nothing.
  if (is_one_of(leaf, {"scales", "biases"}) &&
      (layer.has("qzeros") || (layer.has("scales") && layer.has("biases"))))
    return Leftover::orphaned;
  return leaf == "weight" && may_be_codes(entry) ? Leftover::unscaled : Leftover::kept;
}

}  // namespace stfs::quantised
