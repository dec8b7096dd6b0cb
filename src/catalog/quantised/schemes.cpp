#include "catalog/quantised/schemes.h"

#include "base/text.h"
#include "catalog/quantised/stored_weights.h"

namespace stfs::quantised {
namespace {

// Codes that no scheme claims are not to pass for values.
Weight unknown_codes(const Site& site) {
  const std::string_view dtype = code_of(site.codes.dtype());
  if (const std::string_view writer = foreign_writer_of(site.leaf); !writer.empty())
    fail_damaged("it holds the codes of {}, a method that is not known here", writer);
  const std::vector<const Entry*> helpers = helpers_of(site.layers, site.layer, site.leaf);
  const auto scale = std::ranges::find_if(
      helpers, [&](const Entry* helper) { return is_like_scale(after_last('.', helper->name())); });
  if (helpers.empty()) fail_damaged("it is {}, and has no scales of a known scheme", dtype);
  const Entry& helper = *(scale != helpers.end() ? *scale : helpers[0]);
  const bool is_elsewhere = &helper.source() != &site.codes.source();
  fail_damaged("it is {}, with {}{} beside it, and no scheme that is known here has those", dtype,
               quote(helper.name()), is_elsewhere ? " of " + helper.source().path() : "");
}

// Without a config, the widths tell: AWQ packs eight outputs into a word, and GPTQ packs inputs.
Scheme scheme_of_qweight(const Site& site) {
  if (site.settings.method == "gptq") return gptq;
  if (site.settings.method == "awq") return awq;
  const Entry* scales = site.layer.find("scales");
  if (scales == nullptr || site.codes.dtype() != Dtype::i32) return unknown_codes;
  return row_length_of(*scales) == 8 * row_length_of(site.codes) ? awq : gptq;
}

Scheme scheme_of_weight(const Site& site) {
  const Settings& settings = site.settings;
  const Dtype dtype = site.codes.dtype();
  if (dtype == Dtype::u32 && (site.has("scales") || settings.mlx["bits"].exists())) return mlx;
  if (site.has("SCB")) return bitsandbytes_int8;
  if (settings.method == "bitsandbytes")
    return dtype == Dtype::i8 ? bitsandbytes_int8 : bitsandbytes_4bit;
  if (settings.method == "compressed-tensors") return compressed_elements;
  if (site.has("comfy_quant") || (settings.declares("comfyui") && !is_f8(dtype))) return scaled_fp8;
  if (!is_f8(dtype) && (site.has("weight_scale_2") || settings.method == "modelopt"))
    return modelopt_nvfp4;

  const Entry* scale = site.layer.find(scale_beside(site));
  if (is_f8(dtype)) return scale != nullptr || settings.is_declared() ? scaled_fp8 : nullptr;
  if (settings.method == "fp8" || (scale != nullptr && scale->dtype() == Dtype::f8_e8m0))
    return fp4_beside_fp8;
  return settings.is_declared() ? unknown_codes : nullptr;
}

// Stacked experts have no module of their own, so their leaves can be anything.
Scheme scheme_of_parameter(const Site& site) {
  const Dtype dtype = site.codes.dtype();
  if (site.leaf.ends_with("blocks") && dtype == Dtype::u8) {
    const bool is_mxfp4 = site.settings.method == "mxfp4" || is_like_mxfp4(site.leaf, site.codes) ||
                          site.has(std::string(stem_of(site.leaf)) + "scales");
    return is_mxfp4 ? mxfp4_blocks : nullptr;
  }
  if (site.has(site.beside("_scale")) && !site.has(site.beside("_scale_inv"))) return unknown_codes;
  const bool has_scale = site.has(scale_beside(site));
  if (dtype == Dtype::u8 && site.has(site.beside("_weight_scale"))) return modelopt_nvfp4_experts;
  if (!is_f8(dtype) || dtype == Dtype::f8_e8m0 || site.leaf.starts_with("weight.")) return nullptr;
  return has_scale || site.settings.is_declared() ? scaled_fp8 : nullptr;
}

}  // namespace

Scheme scheme_of(const Site& site) {
  if (site.settings.torch_tensors.contains({&site.codes.source(), site.codes.name()}))
    return torch_qtensor;
  // Their bytes may be stored under any dtype.
  if (has_bitsandbytes_helpers(site.layer, site.leaf)) return bitsandbytes_4bit;
  if (site.leaf == "weight_packed") return compressed_streams;
  if (site.leaf == "qweight") return scheme_of_qweight(site);
  if (!may_be_codes(site.codes) || is_weights_helper(site.leaf)) return nullptr;
  const Scheme known = site.leaf == "weight" ? scheme_of_weight(site) : scheme_of_parameter(site);
  if (known != nullptr) return known;
  return holds_codes(site.layers, site.layer, site.leaf) ? unknown_codes : nullptr;
}

bool was_transposed_to_quantise(const Site& site, Scheme scheme) {
  const Settings& settings = site.settings;
  if (!settings.has_conv1d ||
      !is_one_of(site.layer.last_word(), {"c_attn", "q_attn", "c_proj", "c_fc"})) {
    return false;
  }
  const bool is_gptqmodels_fp8 = settings["weight_scale_method"].has_value();
  return scheme == bitsandbytes_4bit || scheme == bitsandbytes_int8 || scheme == gptq ||
         scheme == awq || is_gptqmodels_fp8 || settings.method == "modelopt";
}

}  // namespace stfs::quantised
