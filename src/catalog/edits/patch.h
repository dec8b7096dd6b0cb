// patch=SOURCE
//
// A patch is a model, whose tensors count as they are; or files that are named as they would be
// read in the mount (patch_files.h). Either way it gives a list of tensors, which replace those of
// the same names or are added. Nothing is copied: the patch's files stay open, as any source does.
#pragma once

#include "catalog/catalog.h"

namespace stfs {

// If the options decode the model, a quantised patch gives its real values too.
Catalog apply_patch(Catalog catalog, const std::string& source, const EditOptions& options);

}  // namespace stfs
