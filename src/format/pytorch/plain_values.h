// The numbers and strings in a pickled object, such as its epoch, named as its tensors are.
#pragma once

#include "format/findings.h"
#include "format/pytorch/rebuilder.h"

namespace stfs {

// Fills in the file's metadata. The shallowest come first, and are the ones kept if there are too
// many.
void collect_plain_values(pickle::Value top, const Rebuilder& rebuilder, WeightFile& file,
                          Findings& findings, Pool& pool);

}  // namespace stfs
