// Sentences that help to read a diff: where two tensors differ, and why names did not pair up.
#pragma once

#include <string>

#include "cli/diff/comparison.h"

namespace stfs {

// Says in a few words where two tensors differ, such as "rows 5, 17 and 99", "B is about A times 2"
// or "73% in row 100". Empty if the differences are all over.
std::string where_of(const Distance& distance, const Entry& a, const Entry& b);

// If two models' names differ only by a prefix, such as "transformer.": a sentence with the options
// that would pair the tensors up. Otherwise empty.
std::string prefix_hint(const Model& a, const Model& b, std::span<const Pair> pairs);

}  // namespace stfs
