#include "client/gpu_check/command.h"

#include "base/error.h"

namespace stfs::gpu_check {

void run_check(const Settings& /*settings*/, Findings& /*findings*/) {
  fail(EOPNOTSUPP, "this program was built without the CUDA Toolkit");
}

}  // namespace stfs::gpu_check
