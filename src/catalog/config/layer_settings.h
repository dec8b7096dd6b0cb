// What becomes of a config's settings when a stack's layers are dropped, repeated or reordered.
#pragma once

#include "catalog/config/stacks.h"

namespace stfs {

// For each layer as it is now, the number that it had. Nothing for one that a patch has added.
using LayerOrigins = std::vector<std::optional<uint64_t>>;

struct RewrittenSettings {
  std::vector<std::pair<ConfigPath, std::string>> values;  // As JSON.
  std::string obstacle;  // A phrase about a setting that cannot follow.
};

// `is_decoded` says that the export drops the settings of a quantisation.
RewrittenSettings rewrite_layer_settings(const LayerStack& stack, const LayerOrigins& origins,
                                         json::Node config, bool is_decoded);

}  // namespace stfs
