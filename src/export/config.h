// Keeps a model's config.json or params.json true to the weights that are exported beside it.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "catalog/catalog.h"

namespace stfs {

struct ConfigFacts {
  std::optional<Dtype> dtype;  // Nothing unless an option has changed it.
  bool is_dequantised = false;
  std::optional<std::string> weights;  // The file or index beside it, if there is one.
  // The same for each weight file that keeps a name of its own, by its name in the source.
  std::map<std::string, std::string, std::less<>> own_names;
  bool is_params = false;  // It is Mistral's params.json, which names no dtype.
  std::vector<ConfigChange> changes;
};

// Changes only the settings that have become untrue, and otherwise not even the encoding. Gives
// nothing if the text is not JSON.
std::optional<std::string> updated_config(std::string bytes, const ConfigFacts& facts);

}  // namespace stfs
