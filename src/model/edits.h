// The options that shape a model. Each is a function from catalog to catalog; the longer ones are
// in edits/.
#pragma once

#include "model/catalog.h"
#include "model/options.h"

namespace stfs {

// Applies those that are set, in the order that the manual gives.
Catalog apply_edits(Catalog catalog, const EditOptions& options);

}  // namespace stfs
