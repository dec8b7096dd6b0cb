// Tensors that have several names, as a language model's embedding and its head often do.
#pragma once

#include <map>

#include "catalog/catalog.h"

namespace stfs {

// From the position of each later name to that of the first, in the order of the source.
using Ties = std::map<uint32_t, uint32_t>;

// It reads no data: equal values that are stored twice are not tied.
Ties find_ties(const Catalog& catalog);

}  // namespace stfs
