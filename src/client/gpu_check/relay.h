// In place of a mount, where there is no FUSE: the ioctls' structs go over a socket to the daemon's
// own handler, in another process.
#pragma once

#include <optional>

#include "base/child_process.h"
#include "client/folders.h"
#include "gpu/worker/protocol.h"

namespace stfs::gpu_check {

// For one thread at a time, although the contents that it opens are safe from any thread.
class RelayedFolder final : public client::SourceFolder {
 public:
  explicit RelayedFolder(const std::string& source);
  ~RelayedFolder() override;

 private:
  void ioctl(const std::string& path, unsigned command, stfs_head& head) const override;

  gpu::Channel channel_;
  std::optional<ChildProcess> relay_;
};

// The other process. It returns when the socket closes.
int run_relay(const std::string& source);

}  // namespace stfs::gpu_check
