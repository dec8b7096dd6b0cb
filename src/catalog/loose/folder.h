// A folder of loose tensors, such as `cp -a` makes of a mount, as a model. Each of its subfolders
// is a component.
#pragma once

#include "catalog/merge.h"

namespace stfs {

// Adds nothing if the folder has no loose tensors, or if `search` found other weights in it.
void load_loose_folder(Catalog& catalog, const WeightSearch& search, Loading& loading);

}  // namespace stfs
