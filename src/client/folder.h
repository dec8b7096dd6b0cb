// A folder of a mount, as a client reaches it.
#pragma once

#include <string>

#include "base/descriptor.h"
#include "base/function_ref.h"
#include "content/content.h"
#include "ioctl/safetensors_fs_ioctl.h"

namespace stfs::client {

using ShouldStop = FunctionRef<bool()>;

class Folder {
 public:
  Folder() = default;
  Folder(const Folder&) = delete;
  Folder& operator=(const Folder&) = delete;
  virtual ~Folder() = default;

  // Makes an ioctl on a path, or on the folder itself if that is empty. `head` starts the command's
  // struct. It goes on after signals and waits out a full queue, unless `should_stop` says so.
  void ask(const std::string& path, unsigned command, stfs_head& head,
           ShouldStop should_stop) const;

  stfs_info describe(const std::string& path) const;

  // The content may be read from many threads, and must not outlive the folder.
  virtual ContentPtr open(const std::string& path, uint64_t size) const = 0;

 private:
  // One attempt. It fails only if no reply came, and otherwise leaves the outcome in the head.
  virtual void ioctl(const std::string& path, unsigned command, stfs_head& head) const = 0;
};

// Through the kernel. For `ask` and `describe` alone, it may be a file.
class MountedFolder final : public Folder {
 public:
  explicit MountedFolder(std::string path);

  ContentPtr open(const std::string& path, uint64_t size) const override;

 private:
  class File;

  void ioctl(const std::string& path, unsigned command, stfs_head& head) const override;
  Descriptor open_file(const std::string& path, int flags) const;
  std::string full_path(const std::string& path) const;

  std::string path_;
  Descriptor fd_;
};

}  // namespace stfs::client
