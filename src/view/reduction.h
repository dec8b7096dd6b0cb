// The steps .l2 and .amax.
//
// The result keeps the input's layout, less the last axis, so each of its offsets is where a run of
// the input begins. Its Elements give, at any offset, the fold of the run that begins there. Later
// steps change only the layout, as always, and so a slice costs only the runs that it shows.
#pragma once

#include "tensor/kernels/fold.h"
#include "view/tensor.h"

namespace stfs {

// The Euclidean norm or the largest magnitude of each run of the last axis, as F32. Fails with
// EINVAL if there is no axis, or the values are not real.
Tensor reduce_last_axis(Tensor tensor, Fold fold);

}  // namespace stfs
