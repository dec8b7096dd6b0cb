// The configuration and tokenizer files of a model's folder, which an export takes along.
#pragma once

#include <memory>
#include <set>
#include <string>
#include <vector>

#include "model/catalog.h"
#include "model/options.h"

namespace stfs {

struct SideFile {
  std::string path;  // Relative to the model's folder.
  std::shared_ptr<const Source> source;
};

// An adapter's weights that lie beside the model's, where the folder rules left them out.
struct SideAdapter {
  std::string folder;  // Relative to the model's.
  std::shared_ptr<const Catalog> catalog;
};

struct SideFiles {
  std::vector<SideAdapter> adapters;
  std::vector<SideFile> files;
  std::set<std::string> omissions;  // Lines about those that are left out.
};

// Opens those files of the catalog's folder that everyone who can read the mount may be shown. A
// file that cannot be opened is left out, and never refuses the model.
SideFiles open_side_files(const Catalog& catalog, const EditOptions& edits);

}  // namespace stfs
