// Groups a folder's weight files into sets by their names alone.
#pragma once

#include <string>
#include <vector>

#include "discover/file_name.h"
#include "format/findings.h"
#include "io/folder.h"

namespace stfs {

// A file that stands alone, or the shards of one numbered set or index.
struct FileSet {
  std::string name;                // The name of its component, should the set become one.
  std::vector<std::string> files;  // Relative to the component's folder.
  // Only an extension such as .bin says that it is weights, so it may well be something else.
  bool may_be_foreign = false;
};

// None of the files is an index.
std::vector<FileSet> group_into_sets(const std::vector<FileName>& files);

// Reports the shards that a numbered set lacks.
void check_numbering(const Folder& folder, const FileSet& set, Findings& findings);

// The files of `folder` whose names differ from `name` only in their shard's number.
FileSet set_around(const Folder& folder, const std::string& name);

}  // namespace stfs
