// GPTQ, AWQ, MLX, and PyTorch's own quantised tensors.
#include "base/checked.h"
#include "base/text.h"
#include "catalog/quantised/schemes.h"
#include "catalog/quantised/stored_weights.h"

namespace stfs::quantised {
namespace {

// GPTQ and AWQ both store [in,out], with a scale and a packed zero point for each output and group
// of inputs. `group` is 0 if g_idx alone tells the groups.
Weight grouped_inputs(const Site& site, const Operand& codes, uint64_t inputs, uint64_t outputs,
                      uint64_t group) {
  const Entry& scales = with_rank(with_floats(site.layer.require("scales")), 2, 2);
  const uint64_t groups = group > 0 ? divide_up(inputs, group) : scales.shape()[0];
  const Entry& zeros = with_dtype(site.layer.require("qzeros"), {Dtype::i32});
  const Packing packing =
      codes.packing == Packing::down_columns ? Packing::along_rows : codes.packing;
  return {
      .shape = {inputs, outputs},
      .recipe = {.rows = inputs,
                 .columns = outputs,
                 .block_rows = group,
                 .codes = codes,
                 .scales = plain(with_shape(scales, {groups, outputs})),
                 .zeros = stream(with_shape(zeros, {groups, divide_up(outputs * codes.bits, 32)}),
                                 packing, codes.bits),
                 .group_count = groups},
      .is_transposed = true};
}

uint64_t group_size_in(json::Node size, uint64_t inputs) {
  return size.integer() == -1 ? inputs : count_in(size, "group_size");
}

}  // namespace

Weight gptq(const Site& site) {
  const Settings& settings = site.settings;
  if (settings.method != "gptq") {
    fail_damaged(
        "GPTQ's two versions differ in every zero point, and no config says which one this is");
  }
  const std::span<const uint64_t> words =
      with_rank(with_dtype(site.codes, {Dtype::i32}), 2, 2).shape();
  const bool needs_groups =
      settings["desc_act"].boolean() == true && settings["group_size"].integer() != -1;
  const Entry* groups = needs_groups ? &site.layer.require("g_idx") : site.layer.take("g_idx");
  if (groups != nullptr) with_rank(with_dtype(*groups, {Dtype::i32, Dtype::i64}), 1, 1);

  // The config's `dynamic` can give a layer other bits and groups, which the shapes show.
  const uint64_t bits =
      groups != nullptr ? words[0] * 32 / groups->count() : count_in(settings["bits"], "bits");
  if (bits != 2 && bits != 3 && bits != 4 && bits != 8)
    fail_damaged("GPTQ at {} bits is not known here", bits);
  const uint64_t inputs = groups != nullptr ? groups->count() : words[0] * 32 / bits;
  if (inputs * bits != words[0] * 32) {
    fail_damaged("its {} words in a column do not hold {} codes of {} bits", words[0], inputs,
                 bits);
  }

  const uint64_t group = groups != nullptr ? 0 : group_size_in(settings["group_size"], inputs);
  Weight weight = grouped_inputs(site, stream(site.codes, Packing::down_columns, bits), inputs,
                                 words[1], group);
  Recipe& recipe = weight.recipe;
  recipe.groups = groups;
  const int64_t stated = settings["group_size"].integer().value_or(0);
  if (const uint64_t size = stated < 0 ? inputs : stated;
      size > 0 && divide_up(inputs, size) == recipe.group_count) {
    recipe.block_rows = size;
  }
  recipe.zeros.is_less_one =
      lower_case(settings["checkpoint_format"].or_else(settings["format"]).string()) != "gptq_v2";
  weight.scheme = fmt::format(
      "gptq {} bits in {}", bits,
      recipe.block_rows > 0 ? recipe.block_rows : divide_up(inputs, recipe.group_count));
  return weight;
}

Weight awq(const Site& site) {
  const Settings& settings = site.settings;
  const int64_t bits = settings["bits"].or_else(settings["w_bit"]).integer().value_or(4);
  if (bits != 4) fail_damaged("AWQ at {} bits is not known here", bits);
  const std::span<const uint64_t> words =
      with_rank(with_dtype(site.codes, {Dtype::i32}), 2, 2).shape();
  const json::Node stated = settings["group_size"].or_else(settings["q_group_size"]);
  const uint64_t groups = with_rank(site.layer.require("scales"), 2, 2).shape()[0];
  if (!stated.has_value() && words[0] % groups != 0)
    fail_damaged("{} inputs do not make {} equal groups", words[0], groups);
  const uint64_t group = stated.has_value() ? group_size_in(stated, words[0]) : words[0] / groups;
  Weight weight = grouped_inputs(site, stream(site.codes, Packing::even_then_odd, 4), words[0],
                                 words[1] * 8, group);
  if (Layer* activation = scaled_activation_before(site.layers, site.layer)) {
    weight.recipe.row_divisors =
        &with_shape(with_floats(activation->require("scales")), {words[0]});
  }
  weight.scheme = fmt::format("awq 4 bits in {}", group);
  return weight;
}

// Shapes cannot tell 8 bits in groups of 32 from 4 bits in groups of 64.
Weight mlx(const Site& site) {
  const auto own = site.settings.layers.find(site.layer.name());
  const bool has_own = own != site.settings.layers.end();
  const json::Node config = has_own ? own->second : site.settings.mlx;
  if (!config.exists()) fail_damaged("it needs MLX's config, since shapes cannot tell its bits");
  const std::string_view mode = config["mode"].has_value() ? config["mode"].string() : "affine";
  // A layer's entry may leave a setting to its mode.
  const auto setting = [&](std::string_view key, uint64_t usual) {
    return has_own && !config[key].has_value()
               ? usual
               : count_in(config[key], fmt::format("MLX's {}", key));
  };
  const uint64_t bits = setting("bits", mode == "mxfp8" ? 8 : 4);
  const uint64_t group = setting("group_size", mode == "affine" ? 64 : mode == "nvfp4" ? 16 : 32);
  const bool is_affine = mode == "affine";
  const bool is_known =
      is_affine ? bits >= 2 && bits <= 8 && bits != 7
                : is_one_of(mode, {"mxfp4", "nvfp4", "mxfp8"}) && bits == (mode == "mxfp8" ? 8 : 4);
  if (!is_known) fail_damaged("MLX's mode {} at {} bits is not known here", quote(mode), bits);

  Weight weight = of_streams(site.codes, bits,
                             is_affine   ? Dtype::u8
                             : bits == 4 ? Dtype::f4
                                         : Dtype::f8_e4m3);
  const Entry& scales = site.layer.require("scales");
  is_affine ? with_floats(scales) : with_dtype(scales, {Dtype::u8});
  scale_by_blocks(weight, plain_scales(scales, mode == "nvfp4" ? Dtype::f8_e4m3 : Dtype::f8_e8m0),
                  1, group);
  if (weight.recipe.columns % group != 0)
    fail_damaged("{} inputs do not make groups of {}", weight.recipe.columns, group);
  if (is_affine)
    weight.recipe.biases =
        plain(with_shape(with_floats(site.layer.require("biases")), block_counts(weight)));
  weight.scheme =
      is_affine ? fmt::format("mlx {} bits in {}", bits, group) : fmt::format("mlx {}", mode);
  return weight;
}

Weight torch_qtensor(const Site& site) {
  const TorchQuantisation& stored =
      *site.settings.torch_tensors.at({&site.codes.source(), site.codes.name()});
  if (!stored.is_understood) fail_damaged("its qscheme is not known here");
  with_dtype(site.codes, {Dtype::i8, Dtype::u8, Dtype::i32});
  const std::span<const uint64_t> shape = site.codes.shape();
  const uint64_t count = site.codes.count();
  Weight weight{
      "torch by tensor",
      {shape.begin(), shape.end()},
      {.columns = count, .block_columns = count, .zero = stored.zero_point, .scale = stored.scale}};
  Recipe& recipe = weight.recipe;
  if (stored.axis) {
    if (*stored.axis >= shape.size())
      fail_damaged("its channels are on axis {}, which it lacks", *stored.axis);
    // A matrix for each position of the axes before the channels', with a row for each channel.
    recipe.rows = shape[*stored.axis];
    recipe.columns = recipe.block_columns = element_count(shape.subspan(*stored.axis + 1)).value();
    recipe.matrices_share_scales = true;
    for (const auto& [operand, tensor] :
         {std::pair{&recipe.scales, &stored.scales}, {&recipe.zeros, &stored.zero_points}}) {
      const Entry entry(*tensor, 0);
      *operand = {&with_shape(site.arena.keep(std::span(&entry, 1))[0], {recipe.rows})};
    }
    weight.scheme = "torch by channel";
  }
  recipe.codes = {&site.codes, recipe.columns};

  // A quantised module packs its weight and its bias together, and keeps its output's scale.
  const bool is_packed =
      is_one_of(site.leaf, {"_packed_params._packed_params.0", "_packed_params._packed_weight"});
  if (!is_packed) weight.leaf = site.leaf;
  if (is_packed) weight.bias = site.layer.find("_packed_params._packed_params.1");
  for (const std::string_view leaf : {"scale", "zero_point"}) {
    const Entry* output = site.layer.find(leaf);
    if (weight.leaf == "weight" && output != nullptr && output->count() == 1)
      weight.unused.push_back(site.layer.take(leaf));
  }
  return weight;
}

}  // namespace stfs::quantised
