// rename=FROM:TO
#pragma once

#include "catalog/catalog.h"

namespace stfs {

// The first rule that matches a name applies. A rule that matches none, and a clash, are errors.
Catalog rename(Catalog catalog, std::span<const RenameRule> rules);

}  // namespace stfs
