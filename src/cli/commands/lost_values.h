// Finds what the edits' conversions have done to values, beyond rounding them.
#pragma once

#include "catalog/catalog.h"

namespace stfs {

// Warnings of values that became infinite, and of tensors that became all zeros. It reads each
// tensor that was narrowed or decoded.
std::vector<Finding> find_lost_values(const Catalog& catalog, int progress_fd);

}  // namespace stfs
