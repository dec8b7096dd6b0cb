// A libfuse session, and the kernel's mount of it.
#pragma once

#include <fuse_lowlevel.h>

#include <memory>

#include "mount/command_line.h"
#include "mount/mountpoint.h"
#include "mount/operations/filesystem.h"

namespace stfs {

class Session {
 public:
  // Creates the mountpoint, and mounts. Nothing is answered until there are workers.
  Session(Filesystem& filesystem, const Options& options, Mountpoint& mountpoint);
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session() { unmount(); }

  fuse_session* get() const { return session_.get(); }

  // Waits until the mount answers, and then raises the kernel's read-ahead, if we are allowed to.
  void wait_until_answering();

  // Leaves alone whatever has taken our place on the mountpoint.
  void unmount();

 private:
  const Mountpoint& mountpoint_;
  std::unique_ptr<fuse_session, void (*)(fuse_session*)> session_{nullptr, fuse_session_destroy};
  bool is_mounted_ = false;
  std::optional<dev_t> device_;  // Known once the mount has answered.
};

}  // namespace stfs
