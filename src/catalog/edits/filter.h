// include= and exclude=.
#pragma once

#include "catalog/catalog.h"

namespace stfs {

// An omission of tensors that the filters would not have kept becomes a mere warning.
Catalog filter(Catalog catalog, const EditOptions& options);

}  // namespace stfs
