// The rules that decide which files of a folder make up the model. Only names and indexes are read.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "format/findings.h"
#include "model/catalog.h"
#include "model/file_sets.h"
#include "model/options.h"
#include "model/shard_index.h"

namespace stfs {

// The chosen weights of one folder. With an index there is one set, in the order of its shards.
struct Selection {
  Component component;
  std::optional<ShardIndex> index;
  std::vector<FileSet> sets;
  std::vector<std::string> twins;  // The paths of its other quantisations, which are left out.
};

// Gives none if the folder holds no weights. `ignored` has paths that are known not to be any.
std::vector<Selection> select_weights(const FolderPtr& folder, const ReadOptions& options,
                                      const std::set<std::string>& ignored, Findings& findings);

Selection select_by_index(FolderPtr folder, ShardIndex index);

}  // namespace stfs
