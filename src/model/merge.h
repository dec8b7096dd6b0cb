// Reads the chosen files of a folder and joins their tensors, settling names that are repeated.
#pragma once

#include "format/checkpoint.h"
#include "format/findings.h"
#include "model/folder_rules.h"

namespace stfs {

void merge_selection(Checkpoint& checkpoint, const Selection& selection, const ReadOptions& options,
                     Findings& findings);

// Adds files, between which no name is repeated, as one component.
void add_component(Checkpoint& checkpoint, Component component, std::span<WeightFile> files);

}  // namespace stfs
