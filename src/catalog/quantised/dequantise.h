// The edit that shows quantised weights as their real values.
//
//   settings.h       reads what the configs say, and refuses what it does not know of that
//   layer.h          groups a component's tensors by module
//   plan.h           accounts for each of them, with the help of...
//   schemes.h        ...which recognises a weight's codes, takes its helpers, and makes a...
//   recipe.h         ...which says how to compute any value, and which
//   real_values.cpp  follows, tile by tile, whenever the weight is read
//
// GGUF's blocks need none of that: a conversion gives their values (view/computed_elements.h).
//
// Mounting reads no data, except for the few small tensors that hold a scheme's settings.
#pragma once

#include "catalog/catalog.h"

namespace stfs {

// Each weight becomes one entry, and its helpers disappear. Anything not understood is damage.
//
// Under `options.decodes_unasked()`, the weights are F32 and the helpers that were not used stay. A
// component that is not understood then stays as it is stored, with a warning.
//
// For a patch, `model` is the catalog that the patch applies to.
Catalog dequantise(Catalog catalog, const EditOptions& options, const Catalog* model = nullptr);

// The answer is `unknown` if there are codes, but a config cannot be read.
enum class Decodability { not_quantised, decodable, unknown, refused };

// What `dequantise` would have made of a catalog that was edited without it.
Decodability decodability_of(const Catalog& catalog);

// The end of a message: "; " and advice to use `dequantize`, or nothing if that would not help.
std::string_view dequantise_advice(const Catalog& catalog);

}  // namespace stfs
