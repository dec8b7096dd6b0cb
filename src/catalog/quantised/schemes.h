// The quantisation schemes. Each checks the tensors of one weight, and describes them as a Recipe.
#pragma once

#include "catalog/quantised/helper_names.h"
#include "catalog/quantised/layer.h"
#include "catalog/quantised/recipe.h"
#include "catalog/quantised/settings.h"

namespace stfs::quantised {

// A tensor that may hold a weight's codes, among its neighbours.
struct Site {
  Layers& layers;
  Layer& layer;
  std::string_view leaf;
  const Entry& codes;
  const Settings& settings;
  Arena& arena;  // For an operand that is no entry of the catalog.

  bool has(std::string_view other) const { return layer.has(other); }
  std::string beside(std::string_view suffix) const { return std::string(leaf).append(suffix); }
};

struct Weight {
  std::string scheme;  // For people: "gptq 4 bits in 128".
  Shape shape;         // As the codes lie. Its product is that of the recipe's matrices.
  Recipe recipe;
  bool is_transposed = false;        // It is shown with its last two axes swapped.
  std::string_view leaf = "weight";  // Of the name that is shown; empty for the layer's own name.
  std::optional<Recipe> scales;      // For scales that are themselves quantised.
  const Entry* bias = nullptr;       // A bias that has to be renamed with the weight.
  std::vector<const Entry*> unused;  // Helpers that only quantised arithmetic needs.
};

// Takes the weight's helpers from the layer, or fails with Damage.
using Scheme = Weight (*)(const Site& site);

// Null if the tensor is not a weight's codes. Reads no data: only names, dtypes and settings.
Scheme scheme_of(const Site& site);

// Whether the scheme's writers transposed this weight, which GPT-2 keeps as [in,out].
bool was_transposed_to_quantise(const Site& site, Scheme scheme);

// In float_schemes.cpp.
Weight scaled_fp8(const Site& site);
Weight fp4_beside_fp8(const Site& site);
Weight mxfp4_blocks(const Site& site);
Weight modelopt_nvfp4(const Site& site);
Weight modelopt_nvfp4_experts(const Site& site);
// In compressed_tensors.cpp.
Weight compressed_elements(const Site& site);
Weight compressed_streams(const Site& site);
// Whether the layer's weight is saved as values, with the scales of its quantisation beside it.
bool is_uncompressed(const Layer& layer, const Settings& settings);
// In integer_schemes.cpp.
Weight gptq(const Site& site);
Weight awq(const Site& site);
Weight mlx(const Site& site);
Weight torch_qtensor(const Site& site);
// In bitsandbytes.cpp.
Weight bitsandbytes_int8(const Site& site);
Weight bitsandbytes_4bit(const Site& site);

// The pieces that schemes are built from. Each checks its arguments, and fails with Damage.
inline bool is_f8(Dtype dtype) {
  return kind_of(dtype) == DtypeKind::floating && bits_of(dtype) == 8;
}

inline uint64_t row_length_of(const Entry& entry) {
  return entry.shape().empty() ? 1 : entry.shape().back();
}

// The leaf of an FP8 weight's scale, which each publisher names differently. If the layer has none,
// the likeliest leaf.
std::string scale_beside(const Site& site);

// A whole number from 1 up, or else a Damage that names the key.
uint64_t count_in(json::Node value, std::string_view key);

// An operand with one number in each element.
Operand plain(const Entry& entry);
// The same for scales, which are floats. A U8 scale is read as `u8_means`.
Operand plain_scales(const Entry& entry, Dtype u8_means = Dtype::f8_e8m0);
Operand stream(const Entry& entry, Packing packing, uint64_t bits);

// Weights whose codes are one to an element, or a stream along each row. Neither has scales yet.
Weight of_elements(const Entry& codes);
Weight of_streams(const Entry& codes, uint64_t bits, std::optional<Dtype> read_as = std::nullopt);

// The shape that the scales of a weight have, once its blocks are set.
Shape block_counts(const Weight& weight);

// Gives the weight blocks of this size, and one of these scales for each.
void scale_by_blocks(Weight& weight, const Operand& scales, uint64_t rows, uint64_t columns);
// One scale for the whole weight, or one for each row. Returns which: "tensor" or "channel".
std::string_view scale_by_tensor_or_row(Weight& weight, const Operand& scales);
bool has_scale_for_each_row(const Weight& weight, const Entry& scales);

// E2M1 codes, two to a byte, with a scale for each `group` of a row.
Weight of_fp4(const Entry& codes, const Entry& scales, Dtype scale_dtype, uint64_t group);

}  // namespace stfs::quantised
