// The configuration and tokenizer files of a model's folder, which an export takes along.
#pragma once

#include <memory>
#include <set>
#include <string>
#include <vector>

#include "model/companions.h"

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

  // Whether the finding is about a file that a companion brings along after all.
  bool answers(const Finding& finding) const;
};

bool is_side_file_name(const std::string& name);

// Opens those files of the catalog's folder that everyone who can read the mount may be shown. A
// file that cannot be opened is left out, and never refuses the model.
SideFiles open_side_files(const Catalog& catalog, const EditOptions& edits);

}  // namespace stfs
