// Says in a few words where two tensors differ, if it is not all over.
#pragma once

#include <string>

#include "cli/diff/comparison.h"

namespace stfs {

// Such as "rows 5, 17 and 99", "B is about A times 2" or "73% in row 100". It may be empty.
std::string where_of(const Distance& distance, const Entry& entry);

}  // namespace stfs
