// Weights that the folder rules leave out, and that an export holds all the same.
//
// A model and its adapter load only together, but an index does not name the adapter, and an
// adapter's safetensors win over a model's .bin. And Mistral publishes a model twice in one folder,
// for two loaders.
#pragma once

#include "catalog/catalog.h"
#include "catalog/options.h"
#include "format/formats.h"

namespace stfs {

struct Companion {
  std::string folder;  // Relative to the model's.
  Library library;
  std::string own_stem;  // If it is not to have the library's name.
  std::shared_ptr<const Catalog> catalog;
};

// Passes over a companion that is damaged, that the readers of `model` may not be shown, or of
// which a filter keeps nothing. Its files are then reported as unused.
std::vector<Companion> load_companions(const FolderPtr& folder, const Catalog& model,
                                       EditOptions edits);

}  // namespace stfs
