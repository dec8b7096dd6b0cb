// Files that say which part of a set they are, as GGUF's do, must agree with each other.
#pragma once

#include "format/weight_file.h"

namespace stfs {

// A file without a source was found damaged already.
void check_parts(std::span<const WeightFile> files, Findings& findings);

}  // namespace stfs
