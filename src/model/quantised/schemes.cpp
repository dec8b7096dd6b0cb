#include "model/quantised/schemes.h"

#include "base/text.h"
#include "model/quantised/parts.h"

namespace stfs::quantised {
namespace {

// Without a config, the widths tell: AWQ packs eight outputs into a word, and GPTQ packs inputs.
Scheme scheme_of_qweight(const Site& site) {
  if (site.settings.method == "gptq") return gptq;
  if (site.settings.method == "awq") return awq;
  const Entry* scales = site.layer.find("scales");
  return scales != nullptr && row_length_of(*scales) == 8 * row_length_of(site.codes) ? awq : gptq;
}

// In a quantised model, codes that no scheme claims are not to pass for values.
Weight unknown_codes(const Site& site) {
  fail_damaged("it is {}, and has no scales of a scheme that is known here",
               code_of(site.codes.dtype()));
}

Weight unknown_helper(const Site& site) {
  fail_damaged("{} is of a scheme that is not known here",
               quote(site.layer.require(site.beside("_scale")).name()));
}

Scheme scheme_of_weight(const Site& site) {
  const Settings& settings = site.settings;
  const Dtype dtype = site.codes.dtype();
  // Their bytes may be stored under any dtype.
  if (site.has("weight.absmax") || site.has("weight.quant_map")) return bitsandbytes_4bit;
  if (!may_be_codes(site.codes)) return nullptr;

  if (dtype == Dtype::u32 && (site.has("scales") || settings.mlx["bits"].exists())) return mlx;
  if (site.has("SCB")) return bitsandbytes_int8;
  if (settings.method == "bitsandbytes")
    return dtype == Dtype::i8 ? bitsandbytes_int8 : bitsandbytes_4bit;
  if (settings.method == "compressed-tensors") return compressed_elements;
  if (site.has("comfy_quant") || (settings.is_comfyui() && !is_f8(dtype))) return scaled_fp8;
  if (!is_f8(dtype) && (site.has("weight_scale_2") || settings.method == "modelopt"))
    return modelopt_nvfp4;

  const std::string scale_leaf = scale_beside(site);
  const Entry* scale = site.layer.find(scale_leaf);
  if (is_f8(dtype)) return scale != nullptr || settings.is_declared() ? scaled_fp8 : nullptr;
  if (settings.method == "fp8" || (scale != nullptr && scale->dtype() == Dtype::f8_e8m0))
    return fp4_beside_fp8;
  return scale != nullptr || settings.is_declared() ? unknown_codes : nullptr;
}

}  // namespace

Scheme scheme_of(const Site& site) {
  const Settings& settings = site.settings;
  if (settings.torch_tensors.contains({&site.codes.source(), site.codes.name()}))
    return torch_qtensor;
  if (site.leaf == "weight") return scheme_of_weight(site);
  if (site.leaf == "weight_packed") return compressed_streams;
  if (site.leaf == "qweight") return scheme_of_qweight(site);
  if (!may_be_codes(site.codes) || site.leaf.starts_with("weight_") || site.leaf == "scale")
    return nullptr;

  // Stacked experts have no module of their own, so their leaves can be anything.
  if (site.leaf.ends_with("blocks") && site.codes.dtype() == Dtype::u8) {
    const std::string scales = std::string(site.leaf.substr(0, site.leaf.size() - 6)) + "scales";
    return settings.method == "mxfp4" || site.has(scales) ? mxfp4_blocks : nullptr;
  }
  if (site.has(site.beside("_scale"))) return unknown_helper;
  if (!is_f8(site.codes.dtype()) || site.codes.dtype() == Dtype::f8_e8m0 ||
      site.leaf.find("scale") != site.leaf.npos)
    return nullptr;
  return site.has(site.beside("_scale_inv")) || settings.is_declared() ? scaled_fp8 : nullptr;
}

}  // namespace stfs::quantised
