// The options that shape a model. Each is a function from catalog to catalog; the longer ones are
// in edits/.
#pragma once

#include "catalog/catalog.h"
#include "catalog/options.h"

namespace stfs {

// Applies those that are set, in the order that the manual gives.
Catalog apply_edits(Catalog catalog, const EditOptions& options);

}  // namespace stfs
