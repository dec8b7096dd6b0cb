// The files of a model as a client reaches them: through a mount, or in a tree of the client's own.
// `check_files` compares the files with what a copy's targets expect.
#pragma once

#include <optional>
#include <string>

#include "base/error.h"
#include "client/safetensors_fs.h"
#include "content/content.h"
#include "ioctl/safetensors_fs_ioctl.h"

namespace stfs::client {

class ModelAccess {
 public:
  ModelAccess() = default;
  ModelAccess(const ModelAccess&) = delete;
  ModelAccess& operator=(const ModelAccess&) = delete;
  virtual ~ModelAccess() = default;

  // Makes an ioctl on a path, or on the folder itself if that is empty. `head` starts the command's
  // struct. The call goes on after signals and waits out a full queue, unless it is cancelled.
  void ask(const std::string& path, unsigned command, stfs_head& head) const;

  virtual stfs_info describe(const std::string& path) const;

  // The content may be read from many threads, and must not outlive the folder. A size that is
  // known already saves asking for it.
  virtual ContentPtr open(const std::string& path, std::optional<uint64_t> size) const = 0;

 private:
  // One attempt. It fails only if no reply came, and otherwise leaves the outcome in the head.
  // EOPNOTSUPP means that no daemon can be reached.
  virtual void ioctl(const std::string& path, unsigned command, stfs_head& head) const = 0;
};

// Checks that each target's file exists, and has the size and dtype that the target expects; fails
// for the first target that is wrong. Needs no GPU. Returns why the daemon takes no GPU commands
// from us, if it said so.
std::optional<Error> check_files(const ModelAccess& folder, std::span<const stfs_target> targets);

}  // namespace stfs::client
