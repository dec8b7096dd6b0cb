// The `gpu-check` command.
#pragma once

#include "client/gpu_check/check.h"

namespace stfs::gpu_check {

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
