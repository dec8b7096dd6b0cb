// Finds the checkpoints of a training run: the subfolders or files of one folder whose names differ
// only in their numbers, such as checkpoint-500 or epoch=3-step=900.ckpt. Only names are read.
#pragma once

#include "io/folder.h"

namespace stfs {

// Each series of two or more, in the order of its numbers. A folder is a run if it has just one.
// Shards, ranks and a trainer's state have numbers too, and are no series.
std::vector<std::vector<Folder::Item>> find_series(const FolderPtr& folder);

// The names of whatever holds weights in `folder`, and is not in `series`.
std::vector<std::string> weights_outside(const FolderPtr& folder,
                                         std::span<const Folder::Item> series);

}  // namespace stfs
