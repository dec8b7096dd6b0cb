// Sentences that help to read a difference.
#pragma once

#include <string>
#include "cli/diff/comparison.h"

namespace stfs {

// Says in a few words where two tensors differ, if it is not all over.
//
// Such as "rows 5, 17 and 99", "B is about A times 2" or "73% in row 100". It may be empty.
std::string where_of(const Distance& distance, const Entry& entry);

// Notices when two models' names differ only by a prefix, such as "transformer.".
//
// A sentence with the options that would pair the tensors up, or nothing.
std::string prefix_hint(const Model& a, const Model& b, std::span<const Pair> pairs);

}  // namespace stfs
