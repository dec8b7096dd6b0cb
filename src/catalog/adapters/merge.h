// lora=[STRENGTH:]ADAPTER
//
//   keys.h            reads a key, in any writer's spelling
//   settings.h        reads the config or the metadata, and refuses what it does not know
//   adapter.h         sorts all of an adapter's keys into modules
//   base_model.h      finds the tensor that a module means (catalog/name_matcher.h)
//   changes.h         says what one adapter does to each tensor
//   merge.cpp         joins the changes of all adapters into sums (view/sum.h)
//   config_changes.h  keeps the export's config true
//
// A key that finds no place refuses the whole adapter, since a partial merge looks like a model.
// Mounting reads no tensor data, except for alphas, and tensors that must be equal to each other.
#pragma once

#include "catalog/catalog.h"

namespace stfs {

// An adapter that lies in the model's folder is no part of the base. This precedes all other edits.
void set_adapters_aside(Catalog& catalog);

// New tensors come last, whatever their component, so that no other changes its position.
Catalog merge_adapters(Catalog catalog, const EditOptions& options);

}  // namespace stfs
