// What a merged adapter's head makes untrue in a component's config.json, and what is true instead.
// The vocabulary's size follows all edits alike (catalog/config/follower.h).
#pragma once

#include "catalog/adapters/base_model.h"

namespace stfs::adapters {

// A tensor that an adapter has replaced whole, or added.
struct Replacement {
  const Adapter* adapter;
  const Entry* entry;
};

// Refuses an embedding and a head that no longer have one vocabulary.
std::vector<ConfigChange> config_changes_for(const BaseModel& base, uint16_t component,
                                             const std::map<Target, Replacement>& replacements,
                                             bool is_untied);

}  // namespace stfs::adapters
