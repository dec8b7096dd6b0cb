// The quantisation schemes. Each checks the tensors of one weight, and describes them as a Recipe.
#pragma once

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

}  // namespace stfs::quantised
