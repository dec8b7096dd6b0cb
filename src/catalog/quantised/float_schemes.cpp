// FP8, MXFP4 and NVFP4, as DeepSeek, Mistral, OpenAI, NVIDIA and ComfyUI save them.
#include "base/text.h"
#include "catalog/quantised/schemes.h"
#include "catalog/quantised/settings.h"

namespace stfs::quantised {
namespace {

// ComfyUI's other formats reuse ModelOpt's names for another layout, or rotate the weights.
std::optional<Dtype> comfyui_dtype(const Site& site) {
  std::optional<json::Document> own;
  if (const Entry* marker = site.layer.take("comfy_quant"))
    own.emplace(read_setting(*marker), quote(marker->name()));
  const auto listed = site.settings.layers.find(site.layer.name());
  if (!own && (!site.settings.declares("comfyui") || listed == site.settings.layers.end()))
    return std::nullopt;
  const json::Node layer = own ? own->top() : listed->second;
  const std::string_view format = layer["format"].string();
  if (!is_one_of(format, {"float8_e4m3fn", "float8_e5m2"}))
    fail_damaged("ComfyUI's format {} is not known here", quote(format));
  check_comfyui_layer(layer);
  if (own && listed != site.settings.layers.end()) check_comfyui_layer(listed->second);
  return format == "float8_e5m2" ? Dtype::f8_e5m2 : Dtype::f8_e4m3;
}

// In GPTQModel's FP8 the config says which way `weight_scale_inv` is meant.
bool does_scale_divide(const Settings& settings, std::string_view leaf) {
  const std::string meaning = lower_case(settings["weight_scale_semantics"].string());
  if (meaning.empty() && settings["weight_scale_method"].has_value())
    fail_damaged("the config has weight_scale_method, but no weight_scale_semantics");
  if (meaning == "inverse" && leaf != "weight_scale_inv")
    fail_damaged("weight_scale_semantics is 'inverse', which is not known for {}", quote(leaf));
  return meaning == "inverse";
}

// ComfyUI's NVFP4 has the same names, with the halves of a byte swapped and the scales tiled.
void require_modelopt_layout(const Settings& settings, uint64_t outputs, uint64_t inputs) {
  if (!settings.declares("modelopt"))
    fail_damaged("NVFP4 has several layouts, and no config of ModelOpt says that this is its own");
  for (const Declaration& each : settings.declarations) {
    // Tiling pads any other shape, which then shows.
    if (each.place != Declaration::Place::header || outputs % 128 != 0 || inputs % 64 != 0)
      continue;
    fail_damaged(
        "the step of ModelOpt that puts quantization_config in a header may also tile the scales, "
        "and these shapes cannot tell whether it did");
  }
}

// Never from the shapes: 576 rows have five scales in blocks of 128, and of 116 too.
std::pair<uint64_t, uint64_t> block_size(const Site& site, const Recipe& recipe) {
  const json::Node size = site.settings["weight_block_size"];
  if (size.has_value()) {
    const std::vector<json::Node> sides = size.items();
    if (sides.size() != 2) fail_damaged("the config should give weight_block_size as two numbers");
    return {count_in(sides[0], "weight_block_size"), count_in(sides[1], "weight_block_size")};
  }
  if (site.settings["block_size_out"].has_value()) {
    return {count_in(site.settings["block_size_out"], "block_size_out"),
            count_in(site.settings["block_size_in"], "block_size_in")};
  }
  if (site.settings.method == "mxfp8") return {1, 32};
  if (size.exists()) return {recipe.rows, recipe.columns};
  return {128, 128};
}

}  // namespace

Weight scaled_fp8(const Site& site) {
  Weight weight = of_elements(site.codes);
  if (const std::optional<Dtype> dtype = comfyui_dtype(site)) {
    with_dtype(site.codes, {*dtype, Dtype::u8});
    weight.recipe.codes.read_as = dtype;
  } else {
    with_dtype(site.codes,
               {Dtype::f8_e4m3, Dtype::f8_e5m2, Dtype::f8_e4m3fnuz, Dtype::f8_e5m2fnuz});
  }
  weight.leaf = site.leaf;

  const std::string leaf = scale_beside(site);
  const Entry& scales = site.layer.require(leaf);
  weight.recipe.scales_divide = does_scale_divide(site.settings, leaf);
  // ModelOpt's experts are [E,in,out], so a longer scale would not be one for each row.
  if (leaf.ends_with("_weight_scale")) with_one_element(scales);
  const bool is_blocked = site.settings["weight_block_size"].has_value();
  const bool is_named_for_blocks = leaf.ends_with("_scale_inv") || leaf == "scale";
  const bool is_scalar = scales.count() == 1 && (scales.shape().size() < 2 || !is_blocked);
  if (is_scalar ||
      (!(is_blocked && is_named_for_blocks) && has_scale_for_each_row(weight, scales))) {
    weight.scheme = fmt::format("fp8 by {}", scale_by_tensor_or_row(weight, plain_scales(scales)));
  } else {
    const auto [rows, columns] = block_size(site, weight.recipe);
    scale_by_blocks(weight, plain_scales(scales), rows, columns);
    weight.scheme = fmt::format("fp8 {}x{}", rows, columns);
  }
  return weight;
}

Weight fp4_beside_fp8(const Site& site) {
  return of_fp4(site.codes, site.layer.require(scale_beside(site)), Dtype::f8_e8m0, 32);
}

// transformers saves `X_blocks`, and wants X transposed. OpenAI's own `X.blocks` is not.
Weight mxfp4_blocks(const Site& site) {
  const std::string_view stem = stem_of(site.leaf);
  const Entry& scales = site.layer.require(std::string(stem) + "scales");
  Shape shape(site.codes.shape().begin(), with_rank(site.codes, 3, max_rank).shape().end());
  shape.back() = 16;
  with_shape(site.codes, shape);
  shape.pop_back();
  shape.back() *= 32;

  Weight weight{"mxfp4", shape, {.rows = shape.end()[-2], .columns = shape.back()}};
  weight.recipe.codes = {&site.codes, shape.back() / 2, Packing::along_rows, 4, Dtype::f4};
  scale_by_blocks(weight, plain_scales(with_dtype(scales, {Dtype::u8, Dtype::f8_e8m0})), 1, 32);
  weight.is_transposed = stem.ends_with('_');
  weight.leaf = stem.substr(0, stem.size() - 1);
  return weight;
}

Weight modelopt_nvfp4(const Site& site) {
  Weight weight = of_fp4(site.codes, site.layer.require("weight_scale"), Dtype::f8_e4m3, 16);
  weight.recipe.global_scale = &with_one_element(with_floats(site.layer.require("weight_scale_2")));
  require_modelopt_layout(site.settings, weight.recipe.rows, weight.recipe.columns);
  return weight;
}

// The experts are [E,in,out], and both the pairs of codes and the groups lie along `in`.
Weight modelopt_nvfp4_experts(const Site& site) {
  Weight weight = of_elements(with_rank(site.codes, 3, 3));
  Recipe& recipe = weight.recipe;
  weight.shape[1] = recipe.rows *= 2;
  recipe.codes = stream(site.codes, Packing::down_columns, 4);
  recipe.codes.read_as = Dtype::f4;
  const Entry& scales = site.layer.require(site.beside("_weight_scale"));
  scale_by_blocks(weight, plain(with_dtype(scales, {Dtype::f8_e4m3})), 16, 1);
  recipe.global_scale =
      &with_one_element(with_floats(site.layer.require(site.beside("_weight_scale_2"))));
  require_modelopt_layout(site.settings, recipe.columns, recipe.rows);
  weight.scheme = "nvfp4";
  weight.leaf = site.leaf;
  return weight;
}

}  // namespace stfs::quantised
