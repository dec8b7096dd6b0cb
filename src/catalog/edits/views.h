// view=GLOB:STEPS
#pragma once

#include "catalog/catalog.h"

namespace stfs {

// The first rule that matches a tensor applies. A rule that matches none is an error.
Catalog apply_views(Catalog catalog, std::span<const ViewRule> rules);

}  // namespace stfs
