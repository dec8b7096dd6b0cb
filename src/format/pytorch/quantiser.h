// Reads the scale and the zero point that `_rebuild_qtensor` is given.
#pragma once

#include "format/pytorch/rebuilder.h"

namespace stfs {

// It never fails: the stored integers can be shown even if the result is not understood.
TorchQuantisation read_quantiser(pickle::Value quantiser, Rebuilder& rebuilder, Arena& arena);

}  // namespace stfs
