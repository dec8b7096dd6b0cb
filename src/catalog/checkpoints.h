// Makes components of distributed checkpoints.
#pragma once

#include "catalog/merge.h"

namespace stfs {

// For a selection that has a `kind`.
void add_checkpoint(Catalog& catalog, const Selection& selection, Loading& loading);

// For a selection's files, of which some hold pieces. Each family of ranks is joined, and any other
// file is left out.
void add_ranks(Catalog& catalog, const Selection& selection, std::vector<WeightFile> files,
               Loading& loading);

}  // namespace stfs
