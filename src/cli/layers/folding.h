// Folds the names of repeated layers, for `ls --layers`.
#pragma once

#include <string>
#include <vector>

#include "tree/generated/generated.h"

namespace stfs {

// Tensors of one dtype and shape.
struct FoldedName {
  std::string path;  // Such as "layers.{0..29}.weight". A shell expands it to exactly their paths.
  uint32_t example;
  uint64_t count;
};

// In the order in which the listing meets each folded name's first tensor.
std::vector<FoldedName> fold_layers(const Model& model);

}  // namespace stfs
