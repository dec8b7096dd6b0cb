// Reports the arrays that `flatten` did not name. `flatten` follows only the references that give
// tensors their names, and knows only some classes. This search follows every reference, and
// reports whatever holds array data and is neither shown nor reported yet. So a class that we have
// never met cannot vanish silently.
#pragma once

#include "format/findings.h"
#include "format/pytorch/rebuilder.h"

namespace stfs {

// Returns a phrase about the tensors that it found; empty if there were none.
std::string report_unshown(pickle::Value top, Rebuilder& rebuilder, Budget& budget,
                           const std::string& path, Findings& findings);

}  // namespace stfs
