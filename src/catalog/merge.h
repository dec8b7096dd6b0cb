// Reads the chosen files of a folder and joins their tensors, settling names that are repeated.
#pragma once

#include "catalog/catalog.h"
#include "catalog/unused_files.h"
#include "discover/folder_rules.h"
#include "format/budget.h"
#include "format/weight_file.h"

namespace stfs {

// Checks that files which say what part of a set they are, as GGUF's do, agree with each other. A
// file without a source has been reported as damaged already.
void check_parts(std::span<const WeightFile> files, Findings& findings);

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
