// For options that take the tensors of one model and the config of another.
#pragma once

#include "catalog/catalog.h"

namespace stfs {

// Warns of the settings that both models' configs give differently. Only `kept`'s are exported.
void warn_of_other_settings(const Catalog& kept, const Catalog& other, Findings& findings);

}  // namespace stfs
