// In place of a mount, where there is no FUSE: the ioctls' structs go over a socket to the daemon's
// own handler, in another process.
#pragma once

#include <optional>

#include "base/child_process.h"
#include "client/folder.h"
#include "gpu/worker/channel.h"
#include "tree/tree.h"

namespace stfs::gpu_check {

// The flags of `gpu-check` that make it call `run_relay` and `run_worker`.
inline constexpr const char* relay_flag = "--relay";
inline constexpr const char* worker_flag = "--worker";

// For one thread at a time, but for the contents that it opens.
class RelayedFolder final : public client::Folder {
 public:
  explicit RelayedFolder(const std::string& source);
  ~RelayedFolder() override;

  ContentPtr open(const std::string& path, uint64_t size) const override;

 private:
  void ioctl(const std::string& path, unsigned command, stfs_head& head) const override;

  Tree tree_;  // For the local route to read.
  gpu::Channel channel_;
  std::optional<ChildProcess> relay_;
};

// The other process. It returns when the socket closes.
int run_relay(const std::string& source);

}  // namespace stfs::gpu_check
