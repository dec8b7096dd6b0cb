// The `gpu-check` command: it writes a checkpoint, serves it, and copies it to a GPU in every way.
#pragma once

#include "client/gpu_check/findings.h"

namespace stfs::gpu_check {

struct Settings {
  int device = 0;
  uint64_t mebibytes = 512;  // Of the largest tensor, which is also the one that is timed.
  bool may_mount = true;
};

// If the check fails, `findings` keeps what was found until then.
void run_check(const Settings& settings, Findings& findings);

// The flags that make this program play the other processes, where there is no mount.
inline constexpr const char* relay_flag = "--relay";
inline constexpr const char* worker_flag = "--worker";

struct Arguments {
  Settings settings;
  bool json = false;
  bool is_worker = false;
  std::string relayed_source;
};

// Returns the exit status.
int run(const Arguments& arguments);

}  // namespace stfs::gpu_check
