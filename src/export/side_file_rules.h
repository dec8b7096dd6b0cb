// Decides, for each name in a model's folder, whether an export takes it along.
#pragma once

#include "catalog/catalog.h"

namespace stfs {

// Whether a config says that all of the folder belongs to one model.
bool is_models_own(const Folder& folder);

// Dot files, indexes, and a trainer's state and logs. A model loads without them.
bool is_never_exported(const Folder::Item& item);

// Tells other weights from a model's extras, such as a few speakers' voices or a table of n-grams.
// A copy of other weights would escape the filters and edits, and a loader might prefer it.
class OtherWeights {
 public:
  explicit OtherWeights(const Catalog& model);

  bool include(const Folder& folder, const Folder::Item& file) const;
  bool make_a_model(const Folder& folder, std::span<const Folder::Item> items) const;

 private:
  bool has_tensors_inside(const Folder& folder, const Folder::Item& file) const;

  const Catalog& model_;
  uint64_t largest_extra_;
};

}  // namespace stfs
