// How a daemon treats its GPU workers.
#pragma once

#include <chrono>

namespace stfs::gpu {

struct Options {
  bool is_enabled = true;
  // A worker that answers nothing for this long is killed. Starting CUDA can take half of it.
  std::chrono::seconds timeout{60};
  // A worker without requests ends after this long, which frees its context.
  std::chrono::seconds idle{10};
};

}  // namespace stfs::gpu
