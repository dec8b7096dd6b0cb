// From a location to a catalog of its tensors, as they are stored. No tensor data is read.
#pragma once

#include "catalog/catalog.h"
#include "catalog/options.h"
#include "discover/location.h"

namespace stfs {

// If `options` has an opener, that opener already watches `location`.
Catalog load_catalog(Location location, const ReadOptions& options);

inline Catalog load_catalog(const std::string& source, const ReadOptions& options) {
  return load_catalog(locate(source, options), options);
}

}  // namespace stfs
