// patch=SOURCE
//
// A patch is either a model, whose tensors are taken as they are, or files that are named like
// views in the mount (patch_files.h). Either way the patch gives a list of tensors, which replace
// the tensors of the same names or are added. Nothing is copied: the patch's files stay open, as
// any source does. If the options decode the model, a quantised patch is decoded too.
#pragma once

#include "catalog/catalog.h"

namespace stfs {

// If the options decode the model, a quantised patch gives its real values too.
Catalog apply_patch(Catalog catalog, const std::string& source, const EditOptions& options);

}  // namespace stfs
