// What the names of a quantised model's tensors mean. A leaf is a name after its layer's prefix.
#pragma once

#include "catalog/entry.h"

namespace stfs::quantised {

// A matrix of integers or narrow floats, whose name is not that of an index or a mask.
bool may_be_codes(const Entry& entry);

// Whether the tensor gives any reason to look for quantised weights.
bool is_sign_of_codes(const Entry& entry);

// Codes under such a leaf are all that their layer multiplies by, unlike one stack of experts.
bool is_layers_own_weight(std::string_view leaf);

// What the leaves of a parameter's helpers start with: "up_" for "up_blocks", else the whole leaf.
std::string_view stem_of(std::string_view leaf);

bool is_like_mxfp4(std::string_view leaf, const Entry& entry);

// "up" for "up.absmax". Any name that is not of a helper of bitsandbytes is returned as it is.
std::string_view without_bitsandbytes_suffix(std::string_view name);

// The method whose codes have this leaf, if it is one that is not decoded here. Otherwise empty.
std::string_view foreign_writer_of(std::string_view leaf);

// A loose test, for the neighbours of a matrix that may be codes.
bool is_like_scale(std::string_view leaf);

// The tests below match whole names, since many real parameters only sound like helpers:
// `key_norm.scale`, `logit_scale`, `hc_attn_scale`.

// It means nothing without the codes of a weight.
bool is_only_for_weights(std::string_view leaf);
// Whether the leaf, beside a quantised weight, says that it has a part in that weight's values.
bool is_factor_of_weight(std::string_view leaf);
// Even if it is a matrix of integers, it is not codes.
bool is_weights_helper(std::string_view leaf);
// These two serve only quantised arithmetic: beside a quantised weight, and anywhere.
bool is_for_activations(std::string_view leaf);
bool is_for_whole_model(std::string_view leaf);
// A part of the plain model too, which may lie beside a quantised weight.
bool is_plain_parameter(std::string_view leaf);

}  // namespace stfs::quantised
