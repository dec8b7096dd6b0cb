// The formats of the compressed-tensors library, which llm-compressor writes.
#include "base/checked.h"
#include "base/text.h"
#include "catalog/quantised/schemes.h"
#include "tensor/kernels/convert.h"

namespace stfs::quantised {
namespace {

using json::Node;

// Returns words for the blocks, such as "in 128".
std::string scale_by_strategy(Weight& weight, const Entry& scales, Node config) {
  const std::string_view strategy = config["strategy"].string();
  const Operand operand = plain_scales(scales);
  if (strategy == "block") {
    const std::vector<Node> sides = config["block_structure"].items();
    if (sides.size() != 2) fail_damaged("the config should give block_structure as two numbers");
    scale_by_blocks(weight, operand, count_in(sides[0], "block_structure"),
                    count_in(sides[1], "block_structure"));
    return fmt::format("{}x{}", weight.recipe.block_rows, weight.recipe.block_columns);
  }
  if (strategy == "group" || (strategy.empty() && config["group_size"].integer() > 0)) {
    scale_by_blocks(weight, operand, 1, count_in(config["group_size"], "group_size"));
    return fmt::format("in {}", weight.recipe.block_columns);
  }
  if (!is_one_of(strategy, {"tensor", "channel", ""}))
    fail_damaged("the strategy {} is not known here", quote(strategy));
  if (strategy == "tensor") with_one_element(scales);
  if (strategy == "channel" && !has_scale_for_each_row(weight, scales))
    with_shape(scales, {weight.recipe.rows, 1});
  return fmt::format("by {}", scale_by_tensor_or_row(weight, operand));
}

// They are signed like the codes, and packed like them too, but down the columns. Older versions
// did not pack them, and no version does for a whole tensor or for blocks.
void add_zero_points(Weight& weight, const Site& site, Node config) {
  const bool is_due = config["symmetric"].boolean() == false;
  const Entry* zeros =
      is_due ? &site.layer.require("weight_zero_point") : site.layer.take("weight_zero_point");
  if (zeros == nullptr) return;
  Recipe& recipe = weight.recipe;
  const uint64_t bits = recipe.codes.bits;
  if (bits > 0 && zeros->dtype() == Dtype::i32) {
    const Shape blocks = block_counts(weight);
    recipe.zeros = stream(with_shape(*zeros, {divide_up(blocks[0] * bits, 32), blocks[1]}),
                          Packing::down_columns, bits);
    recipe.zero = 0;
  } else {
    const std::span<const uint64_t> shape = recipe.scales.tensor->shape();
    with_dtype(*zeros, {bits > 0 ? Dtype::i8 : site.codes.dtype()});
    recipe.zeros = {&with_shape(*zeros, {shape.begin(), shape.end()}), recipe.scales.row_length};
  }
}

// A recipe's groups are those of its rows, so the weight is described as its transposition.
void add_group_indexes(Weight& weight, const Site& site, Node config) {
  const bool is_due = is_one_of(lower_case(config["actorder"].string()), {"group", "dynamic"}) ||
                      config["actorder"].boolean() == true;
  const Entry* groups =
      is_due ? &site.layer.require("weight_g_idx") : site.layer.take("weight_g_idx");
  if (groups == nullptr) return;
  Recipe& recipe = weight.recipe;
  recipe.groups = &with_shape(with_dtype(*groups, {Dtype::i32, Dtype::i64}), {recipe.columns});
  recipe.group_count = block_counts(weight).back();
  for (Operand* operand : {&recipe.codes, &recipe.scales, &recipe.zeros}) {
    if (operand->tensor == nullptr) continue;
    operand->is_transposed = true;
    operand->row_length = with_rank(*operand->tensor, 2, 2).shape()[0];
    if (operand->packing == Packing::none) continue;
    operand->packing =
        operand->packing == Packing::along_rows ? Packing::down_columns : Packing::along_rows;
  }
  std::swap(recipe.rows, recipe.columns);
  std::swap(recipe.block_rows, recipe.block_columns);
  std::swap(weight.shape[0], weight.shape[1]);
  weight.is_transposed = true;
}

Weight with_factors(Weight weight, const Site& site, Node config, std::string_view codes) {
  weight.scheme = fmt::format(
      "{} {}", codes, scale_by_strategy(weight, site.layer.require("weight_scale"), config));
  add_zero_points(weight, site, config);
  add_group_indexes(weight, site, config);
  return weight;
}

Weight packed_integers(const Site& site) {
  const Node config = site.settings.targets.group_of(site.layer.name())["weights"];
  const uint64_t bits = count_in(config["num_bits"], "num_bits");
  // Version 0.12 pads each word, and 0.21 does not.
  if (bits != 2 && bits != 4 && bits != 8)
    fail_damaged("pack-quantized at {} bits has no one layout", bits);
  if (config["type"].string() == "float") fail_damaged("pack-quantized floats are not known here");

  Weight weight = of_streams(with_rank(with_dtype(site.codes, {Dtype::i32}), 2, 2), bits);
  const Entry& stated =
      with_shape(with_dtype(site.layer.require("weight_shape"), {Dtype::i64, Dtype::i32}), {2});
  std::array<double, 2> shape{};
  convert(stated.dtype(), bytes_of(read_setting(stated)).data(), Dtype::f64,
          std::as_writable_bytes(std::span(shape)).data(), 2);
  const double padding = static_cast<double>(weight.shape[1]) - shape[1];
  if (shape[0] != static_cast<double>(weight.shape[0]) || padding < 0 ||
      padding * static_cast<double>(bits) >= 32) {
    fail_damaged("{} says [{},{}], but {} is {} at {} bits", quote(stated.name()), shape[0],
                 shape[1], quote(site.codes.name()), bracketed(site.codes.shape()), bits);
  }
  weight.shape[1] = weight.recipe.columns = static_cast<uint64_t>(shape[1]);
  weight.recipe.zero = static_cast<float>(1U << (bits - 1));
  return with_factors(std::move(weight), site, config, fmt::format("int{}", bits));
}

}  // namespace

Weight compressed_elements(const Site& site) {
  const Node config = site.settings.targets.group_of(site.layer.name())["weights"];
  with_dtype(site.codes, {Dtype::i8, Dtype::f8_e4m3, Dtype::f8_e5m2, Dtype::f8_e4m3fnuz});
  const std::string codes = is_f8(site.codes.dtype())
                                ? "fp8"
                                : fmt::format("int{}", config["num_bits"].integer().value_or(8));
  return with_factors(of_elements(site.codes), site, config, codes);
}

Weight compressed_streams(const Site& site) {
  if (site.settings.method != "compressed-tensors")
    fail_damaged("it needs a config of compressed-tensors, which tells its layout");
  if (site.codes.dtype() != Dtype::u8) return packed_integers(site);
  const Entry& scales = site.layer.require("weight_scale");
  if (scales.dtype() != Dtype::f8_e4m3 && !site.has("weight_global_scale"))
    return of_fp4(site.codes, scales, Dtype::f8_e8m0, 32);
  Weight weight = of_fp4(site.codes, scales, Dtype::f8_e4m3, 16);
  weight.recipe.global_scale =
      &with_one_element(with_floats(site.layer.require("weight_global_scale")));
  weight.recipe.global_scale_divides = true;
  return weight;
}

bool is_uncompressed(const Layer& layer, const Settings& settings) {
  const Entry* weight = layer.find("weight");
  if (settings.method != "compressed-tensors" || weight == nullptr ||
      !is_conversion_target(weight->dtype()) || !layer.has("weight_scale")) {
    return false;
  }
  return settings["format"].string() == "dense" ||
         settings.targets.group_of(layer.name())["format"].string() == "dense";
}

}  // namespace stfs::quantised
