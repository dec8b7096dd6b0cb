// The edit that shows quantised weights as their real values.
//
//   settings.h     reads what the config says
//   layer.h        groups a component's tensors by module
//   schemes.h      recognises a weight's codes among them, checks its helpers, and makes a...
//   recipe.h       ...which says how to compute any value, and which
//   real_values.h  follows, tile by tile, whenever the weight is read
//
// GGUF's blocks need none of that: a conversion gives their values (view/block_values.h).
//
// Mounting reads no data, except for the few small tensors that hold a scheme's settings.
#pragma once

#include "model/catalog.h"

namespace stfs {

// Each weight becomes one entry, and its helpers disappear. What is not understood is damage.
Catalog dequantise(Catalog catalog);

// Whether that would have work to do, going by names, dtypes and configs.
bool seems_quantised(const Catalog& catalog);

}  // namespace stfs
