// From what a user calls SOURCE to a Folder or a file. Only this knows where models can lie.
#pragma once

#include "io/folder.h"

namespace stfs {

struct Location {
  FolderPtr folder;  // SOURCE itself, or the folder that holds it.
  SourcePtr file;    // Null if SOURCE is a folder.
};

// `source` is a file, an index, a folder, or "hf:ORG/NAME[@REVISION]".
Location locate(const std::string& source, IoMode io);

}  // namespace stfs
