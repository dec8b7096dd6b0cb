// The way in: from what a user calls SOURCE to a Checkpoint. No tensor data is read.
#pragma once

#include "format/checkpoint.h"

namespace stfs {

// `source` is a file, an index, a folder, or "hf:ORG/NAME[@REVISION]".
Checkpoint load_checkpoint(const std::string& source, const ReadOptions& options);

}  // namespace stfs
