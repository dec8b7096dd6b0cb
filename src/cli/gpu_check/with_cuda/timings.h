// Times the large tensor's way to the GPU, beside the driver's own copies.
#pragma once

#include "cli/gpu_check/with_cuda/trials.h"

namespace stfs::gpu_check {

// Medians of interleaved rounds. The first is the plain pinned copy, which nothing can beat.
std::vector<Timing> run_timings(const Bench& bench, bool daemon_reaches_us);

}  // namespace stfs::gpu_check
