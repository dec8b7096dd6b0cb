// Times the large tensor's way to the GPU, beside the driver's own copies.
#pragma once

#include "client/gpu_check/with_cuda/trials.h"

namespace stfs::gpu_check {

// Medians of interleaved rounds, for the ways whose trials were right. The first is the plain
// pinned copy, which nothing can beat.
std::vector<Timing> run_timings(const Bench& bench, std::span<const Trial> trials);

}  // namespace stfs::gpu_check
