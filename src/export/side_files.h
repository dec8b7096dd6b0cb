// The files of a model's folder that an export takes along as they are. The rules that choose them
// are in side_file_rules.h.
#pragma once

#include <memory>
#include <set>
#include <string>
#include <vector>

#include "export/companions.h"

namespace stfs {

struct SideFile {
  std::string path;  // Relative to the model's folder.
  std::shared_ptr<const Source> source;
  std::optional<Dtype> dequantised_to;  // Of the weights beside it.
};

struct SideFiles {
  std::vector<Companion> companions;
  std::vector<SideFile> files;
  std::set<std::string> omissions;  // Lines about those that are left out.
  std::vector<Finding> findings;
  std::vector<std::string> of_no_value;  // The paths of a trainer's state, and the like.

  // The findings of the model and its companions, except those about files that the export takes
  // along after all, or that nobody will miss.
  std::vector<Finding> findings_with(const Catalog& model) const;
};

// Opens those files that everyone who can read the mount may be shown, and closes the catalog's
// opener to all others. A file that cannot be opened is left out, and never refuses the model.
SideFiles open_side_files(const Catalog& catalog, const EditOptions& edits);

}  // namespace stfs
