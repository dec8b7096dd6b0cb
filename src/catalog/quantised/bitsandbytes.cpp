// LLM.int8, NF4 and FP4, as bitsandbytes saves them.
#include "base/checked.h"
#include "base/text.h"
#include "catalog/quantised/schemes.h"
#include "catalog/quantised/settings.h"

namespace stfs::quantised {
namespace {

// One long row of codes, which a codebook turns into fractions of their block's largest magnitude.
Recipe flat_blocks(uint64_t count, uint64_t block, Operand codes, const Entry& codebook) {
  codes.row_length = codes.tensor->count();
  codes.codebook = &with_shape(with_floats(codebook), {uint64_t{1} << codes.bits});
  return {.columns = count, .block_columns = block, .codes = codes};
}

Shape shape_in(json::Node state) {
  Shape shape;
  for (const json::Node axis : state["shape"].items())
    shape.push_back(count_in(axis, "the quant_state's shape"));
  if (shape.empty() || shape.size() > max_rank || !element_count(shape)) {
    fail_damaged("its quant_state has no shape that a tensor can have");
  }
  return shape;
}

}  // namespace

Weight bitsandbytes_int8(const Site& site) {
  if (const Entry* format = site.layer.take("weight_format")) {
    if (read_setting(with_one_element(*format)).find_first_not_of('\0') != std::string::npos) {
      fail_damaged("{} is not 0, so its codes are tiled for a GPU", quote(format->name()));
    }
  }
  Weight weight = of_elements(with_rank(with_dtype(site.codes, {Dtype::i8}), 2, 2));
  scale_by_tensor_or_row(
      weight, plain(with_shape(with_floats(site.layer.require("SCB")), {weight.shape[0]})));
  weight.recipe.divisor = 127;
  weight.scheme = "bitsandbytes int8";
  return weight;
}

Weight bitsandbytes_4bit(const Site& site) {
  Layer& layer = site.layer;
  const std::string kind = site.has(site.beside(".quant_state.bitsandbytes__fp4")) ? "fp4" : "nf4";
  const Entry& state_tensor = layer.require(site.beside(".quant_state.bitsandbytes__" + kind));
  const json::Document document(read_setting(state_tensor), quote(state_tensor.name()));
  const json::Node state = document.top();
  check_bitsandbytes_state(state);

  Weight weight{.shape = shape_in(state), .leaf = site.leaf};
  const uint64_t count = element_count(weight.shape).value();
  if (is_packed(site.codes.dtype()) || site.codes.bytes() != divide_up(count, 2)) {
    fail_damaged("it has {}, but the shape {} in its quant_state needs {}",
                 plural(site.codes.bytes(), "byte"), bracketed(weight.shape), divide_up(count, 2));
  }
  const uint64_t block = count_in(state["blocksize"], "the quant_state's blocksize");
  weight.recipe = flat_blocks(count, block, stream(site.codes, Packing::high_half_first, 4),
                              layer.require(site.beside(".quant_map")));
  weight.scheme = fmt::format("bitsandbytes {} in {}", kind, block);

  const uint64_t blocks = divide_up(count, block);
  const Entry& scales = with_shape(layer.require(site.beside(".absmax")), {blocks});
  weight.recipe.scales = plain(scales);
  if (scales.dtype() != Dtype::u8 && !state["nested_blocksize"].exists()) {
    with_floats(scales);
    return weight;
  }
  const uint64_t nested_block =
      count_in(state["nested_blocksize"], "the quant_state's nested_blocksize");
  const std::optional<double> offset = state["nested_offset"].number();
  if (!offset) fail_damaged("its quant_state has no nested_offset");
  Recipe& nested = weight.scales.emplace(flat_blocks(
      blocks, nested_block, stream(with_dtype(scales, {Dtype::u8}), Packing::along_rows, 8),
      layer.require(site.beside(".nested_quant_map"))));
  nested.scales = plain(with_shape(with_floats(layer.require(site.beside(".nested_absmax"))),
                                   {divide_up(blocks, nested_block)}));
  nested.bias = static_cast<float>(*offset);
  return weight;
}

}  // namespace stfs::quantised
