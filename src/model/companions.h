// A model and its adapter load only together, but the folder rules may choose just one of them: an
// index does not name the adapter, and an adapter's safetensors win over a model's .bin. The other
// one is the companion, which only the exports hold.
#pragma once

#include "format/formats.h"
#include "model/catalog.h"
#include "model/options.h"

namespace stfs {

struct Companion {
  std::string folder;  // Relative to the model's.
  Library library;
  std::shared_ptr<const Catalog> catalog;
};

// Gives nothing if `folder` has none that the readers of `model` may be shown, or it is damaged,
// or a filter keeps none of it. Its files are then among the unused ones.
std::optional<Companion> load_companion(const FolderPtr& folder, const Catalog& model,
                                        EditOptions edits);

}  // namespace stfs
