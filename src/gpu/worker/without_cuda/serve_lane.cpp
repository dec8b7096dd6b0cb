#include "base/error.h"
#include "gpu/worker/worker.h"

namespace stfs::gpu {

void serve_lane(const stfs_gpu_uuid& /*gpu*/, const Channel& /*channel*/, const Ring& /*ring*/) {
  fail(EOPNOTSUPP, "this mount.safetensors was built without the CUDA Toolkit");
}

}  // namespace stfs::gpu
