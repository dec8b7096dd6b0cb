// The check itself: it writes a checkpoint, serves it, and copies it to a GPU in every way.
#pragma once

#include "client/gpu_check/findings.h"

namespace stfs::gpu_check {

struct Settings {
  int device = 0;
  uint64_t mebibytes = 512;  // Of the largest tensor, which is also the one that is timed.
  bool may_mount = true;
};

// If it fails, `findings` keeps what was found until then.
void run_check(const Settings& settings, Findings& findings);

}  // namespace stfs::gpu_check
