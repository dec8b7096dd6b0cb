// Finds the files below a folder whose names say that they hold weights, in any format. The search
// knows nothing of which files make up a model, so it notices whatever the folder rules pass over.
#pragma once

#include "discover/file_name.h"
#include "io/folder.h"

namespace stfs {

struct FoundFile {
  Folder::Item item;
  FileName name;  // Its `format` is null if the folder rules know no such extension.
  std::string_view foreign_format;  // Such as "ONNX", if it cannot be mounted at all.
  bool is_doubtful = false;         // Its extension is as common for other things.
};

// Nothing unless the item's name is that of weights, or of their index.
std::optional<FoundFile> as_weight_file(const Folder::Item& item, std::string_view variant);

struct SearchedFolder {
  FolderPtr folder;
  std::optional<size_t> parent;      // Its position among the results.
  std::vector<FoundFile> files;      // Indexes too, in natural order.
  std::optional<std::string> error;  // Why it could not be listed.
};

struct WeightSearch {
  std::vector<SearchedFolder> folders;  // Breadth first, from the top.
  bool has_stopped_early = false;
};

inline constexpr size_t most_searched_folders = 2000;
inline constexpr size_t most_searched_names = 20'000;  // Not counting the top's.

// Symlinks are followed, but no folder is searched twice. Names with a leading dot are passed over.
WeightSearch search_for_weights(const FolderPtr& top, std::string_view variant);

}  // namespace stfs
