// The process in which CUDA lives. Some CUDA errors last until a process ends, and a context holds
// hundreds of MiB, so the daemon keeps both in a process that it can end.
#pragma once

#include "gpu/pump.h"
#include "gpu/worker/protocol.h"

namespace stfs::gpu {

// The whole of a worker's `main`. It returns when the daemon has closed the control socket.
int run_worker();

// Carries out a lane's orders, until the daemon closes it or something fails.
void serve_lane(const stfs_gpu_uuid& gpu, const Channel& channel, const Ring& ring);

}  // namespace stfs::gpu
