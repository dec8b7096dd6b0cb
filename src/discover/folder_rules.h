// The rules that decide which files of a folder make up the model. Only names and indexes are read.
// The general rules are in folder_rules.cpp, and those for GGUF's variants in gguf_variants.cpp.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "discover/file_sets.h"
#include "discover/location.h"
#include "discover/shard_index.h"
#include "format/findings.h"
#include "tensor/dtype.h"

namespace stfs {

// Tensors with a namespace of their own, such as a pipeline's "unet".
struct Component {
  std::string path;  // In the mount; empty for the top.
  FolderPtr folder;  // Where its files were found.
  size_t first_file = 0;
  size_t file_count = 0;
  std::optional<Dtype> dequantised_to;  // Nothing unless it was quantised, and no longer is.
  // Its tensors hold their own scales, as GGUF's blocks do, so no config speaks of them.
  bool needs_no_config = false;
  bool has_index = false;
  bool is_named_for_its_file = false;  // It is apart only because names clash between files.
  bool is_joined = false;              // From the pieces of a distributed checkpoint.
  bool may_lack_ranks = false;         // Its files do not say how many ranks there were.
};

// Distributed checkpoints that are known by their files' names. Any others are known by content.
enum class CheckpointKind { none, dcp, zero };

// The chosen weights of one folder. With an index there is one set, in the order of its shards.
struct Selection {
  Component component;
  std::optional<ShardIndex> index;
  std::vector<FileSet> sets;
  std::vector<std::string> twins;  // The paths of its other quantisations, which are left out.
  CheckpointKind kind = CheckpointKind::none;
  FolderPtr config_folder;  // If a checkpoint's config lies elsewhere than its pieces.
};

// Empty if the folder holds no weights. `ignored` has the paths of files that proved not
// to be weights.
std::vector<Selection> select_weights(const FolderPtr& folder, const ReadOptions& options,
                                      const std::set<std::string>& ignored, Findings& findings);

Selection select_by_index(FolderPtr folder, ShardIndex index);

// A folder of GGUF files usually holds one model many times over:
//
//   model-Q4_K_M.gguf   model-Q8_0.gguf   BF16/model-BF16-00001-of-00002.gguf   mmproj-F16.gguf
//
// For the next two functions, each Selection has one set of files, and starts with its subfolder as
// its component's path.
//
// Keeps the models whose names have this tag, and accessories such as projectors. If no model has
// the tag, all are kept, and the result is false.
bool keep_quantisation(std::vector<Selection>& selections, std::string_view tag);

// Gives each selection a component of its own. A lone model is at the top, if it lies there
// or was picked.
void name_quantisations(std::vector<Selection>& selections, bool was_picked);

}  // namespace stfs
