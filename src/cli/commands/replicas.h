// Compares the copies of a piece that several ranks have saved. Only the first is ever shown.
#pragma once

#include "catalog/catalog.h"

namespace stfs {

// A sentence for each tensor whose replicas differ or cannot be read, unless a filter removed it.
std::vector<std::string> compare_replicas(const Catalog& catalog);

}  // namespace stfs
