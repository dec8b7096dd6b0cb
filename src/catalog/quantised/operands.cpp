#include "catalog/quantised/schemes.h"

#include "base/checked.h"
#include "base/text.h"

namespace stfs::quantised {

std::string scale_beside(const Site& site) {
  if (site.leaf != "weight") {
    const bool is_modelopt =
        site.has(site.beside("_weight_scale")) || site.settings.method == "modelopt";
    return site.beside(is_modelopt ? "_weight_scale" : "_scale_inv");
  }
  for (const std::string_view leaf :
       {"weight_scale_inv", "weight_scale", "scale_weight", "qscale_weight", "scale"}) {
    if (site.has(leaf)) return std::string(leaf);
  }
  return site.settings["weight_block_size"].has_value() ? "weight_scale_inv" : "weight_scale";
}

uint64_t count_in(json::Node value, std::string_view key) {
  const int64_t count = value.integer().value_or(0);
  if (count < 1) fail_damaged("the config should give {} as a whole number from 1 up", key);
  return count;
}

Operand plain(const Entry& entry) {
  return {&entry, row_length_of(entry)};
}

Operand plain_scales(const Entry& entry, Dtype u8_means) {
  if (entry.dtype() != Dtype::u8) return plain(with_floats(entry));
  return {.tensor = &entry, .row_length = row_length_of(entry), .read_as = u8_means};
}

Operand stream(const Entry& entry, Packing packing, uint64_t bits) {
  return {&entry, row_length_of(entry), packing, static_cast<uint8_t>(bits)};
}

Weight of_elements(const Entry& codes) {
  const std::span<const uint64_t> shape = with_rank(codes, 2, max_rank).shape();
  return {.shape = {shape.begin(), shape.end()},
          .recipe = {.rows = shape.end()[-2], .columns = shape.back(), .codes = plain(codes)}};
}

Weight of_streams(const Entry& codes, uint64_t bits, std::optional<Dtype> read_as) {
  Weight weight = of_elements(codes);
  const uint64_t row_bits = row_length_of(codes) * bits_of(codes.dtype());
  if (row_bits % bits != 0) {
    fail_damaged("a row of {} has {} bits, which is no whole number of {}-bit codes",
                 quote(codes.name()), row_bits, bits);
  }
  weight.shape.back() = weight.recipe.columns = row_bits / bits;
  weight.recipe.codes = stream(codes, Packing::along_rows, bits);
  weight.recipe.codes.read_as = read_as;
  return weight;
}

Shape block_counts(const Weight& weight) {
  Shape counts = weight.shape;
  counts.end()[-2] = divide_up(weight.recipe.rows, weight.recipe.block_rows);
  counts.back() = divide_up(weight.recipe.columns, weight.recipe.block_columns);
  return counts;
}

void scale_by_blocks(Weight& weight, const Operand& scales, uint64_t rows, uint64_t columns) {
  weight.recipe.block_rows = rows;
  weight.recipe.block_columns = columns;
  weight.recipe.scales = scales;
  with_shape(*scales.tensor, block_counts(weight));
}

bool has_scale_for_each_row(const Weight& weight, const Entry& scales) {
  std::span<const uint64_t> shape = scales.shape();
  if (shape.size() == weight.shape.size() && shape.back() == 1)
    shape = shape.first(shape.size() - 1);
  return std::ranges::equal(shape, std::span(weight.shape).first(weight.shape.size() - 1));
}

std::string_view scale_by_tensor_or_row(Weight& weight, const Operand& scales) {
  Recipe& recipe = weight.recipe;
  const bool is_one = scales.tensor->count() == 1;
  if (!is_one && !has_scale_for_each_row(weight, *scales.tensor)) {
    scale_by_blocks(weight, scales, 1, recipe.columns);  // Fails, with the shape that is due.
  }
  recipe.block_rows = is_one ? recipe.rows : 1;
  recipe.block_columns = recipe.columns;
  recipe.matrices_share_scales = is_one;
  recipe.scales = scales;
  recipe.scales.row_length = 1;
  return is_one ? "tensor" : "channel";
}

Weight of_fp4(const Entry& codes, const Entry& scales, Dtype scale_dtype, uint64_t group) {
  Weight weight = codes.dtype() == Dtype::f4
                      ? of_elements(codes)
                      : of_streams(with_dtype(codes, {Dtype::u8, Dtype::i8}), 4, Dtype::f4);
  const bool is_mx = scale_dtype == Dtype::f8_e8m0;
  with_dtype(scales, {scale_dtype, is_mx ? Dtype::u8 : scale_dtype});
  scale_by_blocks(weight, plain_scales(scales), 1, group);
  weight.scheme = is_mx ? "mxfp4" : "nvfp4";
  return weight;
}

}  // namespace stfs::quantised
