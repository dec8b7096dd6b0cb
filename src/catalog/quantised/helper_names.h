// What the names of a quantised model's tensors mean. A leaf is a name after its layer's prefix.
#pragma once

#include "catalog/entry.h"

namespace stfs::quantised {

// A matrix of integers or narrow floats, whose name is not that of an index or a mask.
bool may_be_codes(const Entry& entry);

// Whether the tensor gives any reason to look for quantised weights.
bool is_sign_of_codes(const Entry& entry);

// Whether codes under this leaf are their layer's only weight, unlike one stack of experts.
bool is_layers_own_weight(std::string_view leaf);

// What the leaves of a parameter's helpers start with: "up_" for "up_blocks", else the whole leaf.
std::string_view stem_of(std::string_view leaf);

bool is_like_mxfp4(std::string_view leaf, const Entry& entry);

// "up" for "up.absmax". Any name that is not of a helper of bitsandbytes is returned as it is.
std::string_view without_bitsandbytes_suffix(std::string_view name);

// The method whose codes have this leaf, if we cannot decode that method. Otherwise empty.
std::string_view foreign_writer_of(std::string_view leaf);

// A loose test, for the neighbours of a matrix that may be codes.
bool is_like_scale(std::string_view leaf);

// The tests below match whole names, since many real parameters only sound like helpers:
// `key_norm.scale`, `logit_scale`, `hc_attn_scale`.

// Whether the tensor means nothing without the codes of a weight.
bool is_only_for_weights(std::string_view leaf);
// Whether a tensor with this leaf, beside a quantised weight, has a part in that weight's values.
bool is_factor_of_weight(std::string_view leaf);
// Whether the tensor is a helper, and so is not codes even if it is a matrix of integers.
bool is_weights_helper(std::string_view leaf);
// Tensors that serve only quantised arithmetic. The first test is for those beside a quantised
// weight, and the second for those anywhere in the model.
bool is_for_activations(std::string_view leaf);
bool is_for_whole_model(std::string_view leaf);
// Whether the unquantised model has this tensor too. It may lie beside a quantised weight.
bool is_plain_parameter(std::string_view leaf);

}  // namespace stfs::quantised
