// The rules that decide which files of a folder make up the model. Only names and indexes are read.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "format/findings.h"
#include "model/catalog.h"
#include "model/options.h"
#include "model/shard_index.h"

namespace stfs {

// A file that stands alone, or the shards of one numbered set or index.
struct FileSet {
  std::string name;                // Of its component, should it need to be one.
  std::vector<std::string> files;  // Relative to the component's folder.
  // Nothing but an extension such as .bin says that it is weights, so it may well be something
  // else.
  bool may_be_foreign = false;
};

// The chosen weights of one folder. With an index there is one set, in the order of its shards.
struct Selection {
  Component component;
  std::optional<ShardIndex> index;
  std::vector<FileSet> sets;
};

// Gives none if the folder holds no weights. `ignored` has paths that are known not to be any.
std::vector<Selection> select_weights(const FolderPtr& folder, const ReadOptions& options,
                                      const std::set<std::string>& ignored, Findings& findings);

Selection select_by_index(FolderPtr folder, ShardIndex index);

}  // namespace stfs
