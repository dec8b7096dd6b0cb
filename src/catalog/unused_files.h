// Names the weight files that a folder holds and its catalog does not.
#pragma once

#include <map>
#include <set>

#include "catalog/catalog.h"
#include "discover/weight_search.h"

namespace stfs {

// What became of a folder's files, by path.
struct FileUse {
  std::set<std::string> chosen;  // Indexes too, and files that were then found damaged.
  std::set<std::string> twins;   // Other quantisations of what was chosen.
  std::map<std::string, ForeignFile> foreign;  // Chosen by name, but not weights.
  std::set<std::string> dcp_folders;           // Their other data files are stale.
};

// Adds findings. A twin, which only repeats the chosen weights, gets none.
void report_unused_files(Catalog& catalog, const WeightSearch& search, const FileUse& use);

}  // namespace stfs
