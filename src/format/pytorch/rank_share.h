// Works out which pieces of the whole tensor a pickled DTensor or ShardedTensor holds.
// Failures are phrases, as in torch_tensor.h.
#pragma once

#include "format/pytorch/rebuilder.h"

namespace stfs {

// `call` is what `Rebuilder::distributed_call` gave.
RankShare read_rank_share(pickle::Value call, Rebuilder& rebuilder, Budget& budget, Arena& axes);

}  // namespace stfs
