// From what a user calls SOURCE to a Folder or a file. Only this knows where models can lie.
#pragma once

#include "io/folder.h"
#include "model/options.h"

namespace stfs {

// `source` is a file, an index, a folder, "hf:ORG/NAME[@REVISION]", or an address.
Location locate(const std::string& source, const ReadOptions& options);

}  // namespace stfs
