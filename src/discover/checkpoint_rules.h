// The folders that training writes: which files make up a distributed checkpoint, and where it is.
#pragma once

#include "discover/folder_rules.h"

namespace stfs {

// The checkpoint in a folder that has these files, or the one that it points to: by `latest`, by
// Megatron's iteration file, or as a Trainer's folder does. Empty if names show none. ZeRO gives a
// selection for each tensor-parallel rank.
std::vector<Selection> select_checkpoint(const FolderPtr& folder,
                                         std::span<const std::string> files, Findings& findings);

// The checkpoint that a .distcp or .metadata file stands for. It lists no folder.
Selection select_dcp_around(const FolderPtr& folder, const std::string& name);

// The files that the other ranks wrote beside `name`, and that one.
Selection select_ranks_around(const FolderPtr& folder, const std::string& name);

// A model that was saved whole wins over the pieces that training left beside it.
bool is_saved_whole(const FileName& file);

// Drops those pieces, and each rank's state of the optimizer, unless nothing else is there.
void drop_ranks_that_are_not_the_model(std::vector<FileName>& files);

// Their tensors look whole, and no file records along which axis they were cut.
void warn_of_tensor_parallel_parts(std::span<const Selection> selections, Findings& findings);

// Whether accelerate saved a model here, and so put "model." before each name.
bool is_accelerates_model_folder(const Folder& folder);

}  // namespace stfs
