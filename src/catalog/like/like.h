// like=BASE
//
// The result is BASE's own catalog, with its folder, components and order, in which each entry
// shows values of the model. So an export has BASE's side files and file names with no more ado.
// The model lives on among the result's `patches`.
//
//   pairing.h        finds each of BASE's tensors in the model, by name
//   like.cpp         accounts for all the rest, checks the shapes, and makes the entries
//   plain_options.h  says the same in other options
#pragma once

#include "catalog/catalog.h"

namespace stfs {

// BASE as like= sees it: dequantised.
Catalog load_base(const Catalog& model, const EditOptions& options);

Catalog make_like(Catalog model, Catalog base, const EditOptions& options);

}  // namespace stfs
