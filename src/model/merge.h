// Reads the chosen files of a folder and joins their tensors, settling names that are repeated.
#pragma once

#include "model/catalog.h"
#include "model/folder_rules.h"

namespace stfs {

void merge_selection(Catalog& catalog, const Selection& selection, bool partial,
                     Findings& findings);

// Adds files, between which no name is repeated, as one component.
void add_component(Catalog& catalog, Component component, std::span<WeightFile> files);

}  // namespace stfs
