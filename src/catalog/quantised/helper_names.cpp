#include "catalog/quantised/helper_names.h"

#include "base/text.h"

namespace stfs::quantised {
namespace {

using Words = std::initializer_list<std::string_view>;

bool contains_any(std::string_view text, Words words) {
  return std::ranges::any_of(words, [&](auto word) { return text.find(word) != text.npos; });
}

bool ends_with_any(std::string_view text, Words words) {
  return std::ranges::any_of(words, [&](auto word) { return text.ends_with(word); });
}

bool is_index_or_mask(std::string_view leaf) {
  return ends_with_any(leaf, {"_ids", "_index", "_idxs", "mask", "tid2eid", "_cdf"}) ||
         leaf == "bias";
}

}  // namespace

bool may_be_codes(const Entry& entry) {
  const Dtype dtype = entry.dtype();
  if (is_block_type(dtype)) return true;
  if (entry.shape().size() < 2 || is_conversion_target(dtype) ||
      kind_of(dtype) == DtypeKind::complex) {
    return false;
  }
  const std::string_view leaf = after_last('.', entry.name());
  // I64 and BOOL are left to indexes and masks, unless the name says otherwise.
  if (bits_of(dtype) > 32 || dtype == Dtype::boolean) return leaf.ends_with("weight");
  return !is_index_or_mask(leaf);
}

// bitsandbytes may store its codes as floats, and others as one long row.
bool is_sign_of_codes(const Entry& entry) {
  if (entry.shape().size() != 1) return may_be_codes(entry);
  return ends_with_any(entry.name(), {"absmax", ".quant_map", "qweight", "weight_packed"}) ||
         is_block_type(entry.dtype());
}

bool is_layers_own_weight(std::string_view leaf) {
  return is_one_of(leaf, {"weight", "qweight", "weight_packed"}) ||
         !foreign_writer_of(leaf).empty();
}

std::string_view stem_of(std::string_view leaf) {
  constexpr std::string_view ending = "blocks";
  return leaf.ends_with(ending) ? leaf.substr(0, leaf.size() - ending.size()) : leaf;
}

bool is_like_mxfp4(std::string_view leaf, const Entry& entry) {
  return leaf.ends_with("blocks") && entry.dtype() == Dtype::u8 && entry.shape().size() == 4 &&
         entry.shape().back() == 16;
}

std::string_view without_bitsandbytes_suffix(std::string_view name) {
  for (const std::string_view suffix :
       Words{".absmax", ".quant_map", ".nested_absmax", ".nested_quant_map",
             ".quant_state.bitsandbytes__nf4", ".quant_state.bitsandbytes__fp4"}) {
    if (name.ends_with(suffix)) return name.substr(0, name.size() - suffix.size());
  }
  return name;
}

std::string_view foreign_writer_of(std::string_view leaf) {
  if (leaf.starts_with("weight._data")) return "quanto";
  if (leaf == "_weight_qdata") return "torchao";
  if (leaf == "W_q") return "hqq";
  if (leaf == "trellis") return "exl3";
  return "";
}

bool is_like_scale(std::string_view leaf) {
  if (is_for_whole_model(leaf) || leaf.starts_with("hc_") ||
      contains_any(leaf, {"logit_scale", "layer_scale", "scale_shift"})) {
    return false;
  }
  return is_only_for_weights(leaf) ||
         contains_any(lower_case(leaf), {"scale", "scaling", "absmax", "amax", "zeros",
                                         "zero_point", "codebook", "lookup_table"});
}

bool is_only_for_weights(std::string_view leaf) {
  return ends_with_any(leaf, {"_scale_inv", "_weight_scale", "_weight_scale_2"}) ||
         without_bitsandbytes_suffix(leaf) != leaf ||
         is_one_of(leaf,
                   {"weight_scale", "weight_scale_2", "weight_global_scale", "weight_zero_point",
                    "weight_shape", "weight_g_idx", "weight_format", "scale_weight",
                    "qscale_weight", "qzeros", "g_idx", "SCB", "comfy_quant", "pre_quant_scale"});
}

bool is_factor_of_weight(std::string_view leaf) {
  return leaf.starts_with("weight_") || leaf.starts_with("weight.") || is_only_for_weights(leaf) ||
         is_one_of(leaf, {"global_scale", "scales", "biases", "zeros", "scale"});
}

bool is_weights_helper(std::string_view leaf) {
  return is_only_for_weights(leaf) || is_for_activations(leaf) ||
         contains_any(leaf, {"scale", "zeros", "zero_point"});
}

bool is_for_activations(std::string_view leaf) {
  return ends_with_any(leaf, {"_activation_scale", "_input_scale", "_quantizer._amax"}) ||
         is_one_of(leaf, {"input_scale", "input_zero_point", "input_global_scale", "input_scale_ub",
                          "output_scale", "output_zero_point", "output_global_scale",
                          "activation_scale", "scale_input", "k_bias", "v_bias"});
}

bool is_for_whole_model(std::string_view leaf) {
  return is_one_of(leaf, {"k_scale", "v_scale", "q_scale", "kv_scale", "k_zero_point",
                          "v_zero_point", "q_zero_point", "qscale_act", "scaled_fp8"});
}

// A router may be quantised, and PEFT keeps an adapter inside the layer that it adapts.
bool is_plain_parameter(std::string_view leaf) {
  return is_one_of(leaf, {"bias", "e_score_correction_bias", "expert_bias", "tid2eid"}) ||
         leaf.starts_with("lora_A.") || leaf.starts_with("lora_B.") ||
         leaf.starts_with("lora_magnitude_vector");
}

}  // namespace stfs::quantised
