// Names the tensors in a pickled object, by joining keys and positions with dots.
#pragma once

#include "format/findings.h"
#include "format/pytorch/rebuilder.h"

namespace stfs {

// Fills in the file's tensors. Each container is examined once however often it is referred to,
// and the limits are checked before any name is made.
void flatten(pickle::Value top, Rebuilder& rebuilder, Budget& budget, WeightFile& file,
             Findings& findings);

}  // namespace stfs
