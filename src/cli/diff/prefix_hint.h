// Notices when two models' names differ only by a prefix, such as "transformer.".
#pragma once

#include <string>

#include "cli/diff/comparison.h"

namespace stfs {

// A sentence with the options that would pair the tensors up, or nothing.
std::string prefix_hint(const Model& a, const Model& b, std::span<const Pair> pairs);

}  // namespace stfs
