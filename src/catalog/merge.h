// Reads the chosen files of a folder and joins their tensors, settling names that are repeated.
#pragma once

#include "catalog/catalog.h"
#include "catalog/unused_files.h"
#include "discover/folder_rules.h"
#include "format/budget.h"

namespace stfs {

// What the files of one model share while they are read.
struct Loading {
  bool partial;
  Findings& findings;
  Reserve reserve;
  FileUse use;
};

void merge_selection(Catalog& catalog, const Selection& selection, Loading& loading);

// Adds files, between which no name is repeated, as one component.
void add_component(Catalog& catalog, Component component, std::span<WeightFile> files);

}  // namespace stfs
