// Divides a catalog into what becomes one file of weights, or one set of shards, in every format.
#pragma once

#include "format/formats.h"
#include "tree/generated/generated.h"

namespace stfs {

// A component's tensors. An adapter beside its model is a part of its own, since PEFT looks for its
// file and transformers would not know its names.
struct ExportPart {
  std::shared_ptr<const Catalog> catalog;
  std::string folder;
  Library library = Library::transformers;
  std::vector<const WeightFile*> files;  // That it was read from.
  std::vector<uint32_t> tensors;         // In the order of the source.
  uint64_t most_bytes = 0;               // At least the size of its tensors.
  Ties ties;                             // Empty unless tied=once.
};

using ExportPartPtr = std::shared_ptr<const ExportPart>;

// A part that filters have emptied is left out, unless the model has no tensors at all.
std::vector<ExportPartPtr> export_parts(const Model& model);

}  // namespace stfs
