// The rules for a folder of GGUF files, which usually holds one model many times over:
//
//   model-Q4_K_M.gguf   model-Q8_0.gguf   BF16/model-BF16-00001-of-00002.gguf   mmproj-F16.gguf
//
// Each Selection here has one set of files, and starts with its subfolder as its component's path.
#pragma once

#include "discover/folder_rules.h"

namespace stfs {

// Keeps the models whose names have this tag, and accessories such as projectors. If no model has
// it, all are kept, and the result is false.
bool keep_quantisation(std::vector<Selection>& selections, std::string_view tag);

// Gives each a component of its own. A lone model is at the top, if it lies there or was picked.
void name_quantisations(std::vector<Selection>& selections, bool was_picked);

}  // namespace stfs
