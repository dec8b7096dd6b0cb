// Keeps a model's config.json true to the weights that are exported beside it.
#pragma once

#include <optional>
#include <string>

#include "tensor/dtype.h"

namespace stfs {

struct ConfigFacts {
  std::optional<Dtype> dtype;          // Nothing unless dtype= was given.
  std::optional<std::string> weights;  // The file or index beside it, if there is one.
};

// Only the values that have become untrue change. Gives nothing if there are none.
std::optional<std::string> updated_config(std::string bytes, const ConfigFacts& facts);

}  // namespace stfs
