// Divides a catalog into what becomes one file of weights, or one set of shards, in every format.
#pragma once

#include "export/exports.h"
#include "format/formats.h"

namespace stfs {

// A component's tensors. Files that a loader looks for by name, such as an adapter beside its
// model, are parts of their own.
struct ExportPart {
  std::shared_ptr<const Catalog> catalog;
  std::string folder;
  Library library = Library::transformers;
  std::string own_stem;                  // If it is not to have the library's name.
  std::vector<const WeightFile*> files;  // The files that the part was read from.
  std::vector<uint32_t> tensors;         // In the order of the source.
  uint64_t most_bytes = 0;               // At least the size of its tensors.
  Ties ties;                             // Empty unless tied=once.
  bool is_one_of_several = false;        // Other files of its folder repeat its tensors' names.
  bool is_small_module = false;

  // The name that the part's weights would have as one file.
  std::string file_name(const WeightFormat& format) const;
  // Whether its loader would look for an index in this format.
  bool may_be_sharded(const WeightFormat& format) const;
};

using ExportPartPtr = std::shared_ptr<const ExportPart>;

// A part that filters have emptied is left out, unless the model has no tensors at all.
std::vector<ExportPartPtr> export_parts(const Exportable& model);

}  // namespace stfs
