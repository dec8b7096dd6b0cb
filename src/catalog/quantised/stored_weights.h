// Finds quantised weights by the names and dtypes of their tensors alone. That needs no config and
// no known scheme, so it also serves a model that cannot be decoded.
#pragma once

#include "catalog/catalog.h"
#include "catalog/quantised/layer.h"

namespace stfs::quantised {

// Whether the layer's tensor has a name that only codes have, or is a matrix of integers or narrow
// floats with something like a scale beside it.
bool holds_codes(Layers& layers, const Layer& layer, std::string_view leaf);

// For a tensor that `holds_codes`: the tensors that decoding may need.
std::vector<const Entry*> helpers_of(Layers& layers, const Layer& layer, std::string_view leaf);

bool has_bitsandbytes_helpers(const Layer& layer, std::string_view leaf);

// AWQ may divide the activation of an MLP by `scales`, and multiply the next matrix's inputs by the
// same scales. If this layer is that matrix, gives the activation's module; otherwise null.
Layer* scaled_activation_before(Layers& layers, const Layer& layer);

// The positions in a catalog of the codes, and then of the helpers that decoding may need.
using StoredWeight = std::vector<uint32_t>;

// Finds the quantised weights, and gives a Role to their codes and helpers, including the helpers
// that decoding does not need.
std::vector<StoredWeight> mark_stored_weights(Catalog& catalog);

// Whether there is any reason to look for quantised weights among the component's entries.
bool may_be_quantised(const Catalog& catalog, const Component& component,
                      std::span<const Entry> entries);

}  // namespace stfs::quantised
