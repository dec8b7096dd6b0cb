// From a location to a catalog of its tensors, as they are stored. No tensor data is read.
#pragma once

#include "model/catalog.h"
#include "model/location.h"
#include "model/options.h"

namespace stfs {

// If `options` has an opener, that opener already watches `location`.
Catalog load_catalog(Location location, const ReadOptions& options);

inline Catalog load_catalog(const std::string& source, const ReadOptions& options) {
  return load_catalog(locate(source, options), options);
}

}  // namespace stfs
