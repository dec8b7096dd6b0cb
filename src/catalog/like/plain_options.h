// What like= does, in options that the user could have given.
#pragma once

#include "catalog/like/pairing.h"

namespace stfs::like {

// `dropped` has the positions of the model's tensors that are not shown.
std::vector<std::string> plain_options(const Catalog& model, const Catalog& base,
                                       const Pairing& pairing, std::span<const uint32_t> dropped);

// Rules that would give this tensor of the base from experts that are stored the other way round.
// There are several, since shapes cannot tell halves from alternate rows.
std::string rules_for_transposed_experts(const Catalog& model, const Catalog& base,
                                         const Pairing& pairing, uint32_t tensor);

// A glob for this tensor in every layer.
std::string in_every_layer(std::string_view name);

}  // namespace stfs::like
