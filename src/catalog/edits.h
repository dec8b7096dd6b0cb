// The options that shape a model. Each is a function from catalog to catalog; the longer ones are
// in edits/.
#pragma once

#include "catalog/catalog.h"
#include "catalog/options.h"

namespace stfs {

// Applies those that are set, in the order that the manual gives.
Catalog apply_edits(Catalog catalog, const EditOptions& options);

// include= and exclude=.
//
// An omission of tensors that the filters would not have kept becomes a mere warning.
Catalog filter(Catalog catalog, const EditOptions& options);

// rename=FROM:TO
//
// The first rule that matches a name applies. A rule that matches none, and a clash, are errors.
Catalog rename(Catalog catalog, std::span<const RenameRule> rules);

// view=GLOB:STEPS
//
// The first rule that matches a tensor applies. A rule that matches none is an error.
Catalog apply_views(Catalog catalog, std::span<const ViewRule> rules);

}  // namespace stfs
