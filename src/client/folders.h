// The two kinds of ModelAccess, and the choice between them.
#pragma once

#include "base/descriptor.h"
#include "client/model_access.h"
#include "runtime/lazy.h"
#include "tree/tree.h"

namespace stfs::client {

// A folder of a mount, reached through the kernel. For `ask` and `describe` alone, the path may
// name a file.
class MountedFolder final : public ModelAccess {
 public:
  explicit MountedFolder(std::string path);

  // Whether this is a folder of tensors in a mount of ours. An export there is a SOURCE instead.
  static bool is_at(const std::string& path);

  // False in a sandbox such as gVisor, which answers ioctls itself.
  bool gets_ioctls() const;

  stfs_info describe(const std::string& path) const override;
  ContentPtr open(const std::string& path, std::optional<uint64_t> size) const override;

 private:
  void ioctl(const std::string& path, unsigned command, stfs_head& head) const override;
  stfs_info describe_by_attributes(const std::string& path) const;
  bool is_ours() const;
  Descriptor open_file(const std::string& path, int flags) const;
  std::string full_path(const std::string& path) const;

  std::string path_;
  Descriptor fd_;
  Lazy<bool> is_ours_{[this] { return is_ours(); }};
};

// A SOURCE with no mount: the tree that the daemon would serve, in this process.
class SourceFolder : public ModelAccess {
 public:
  SourceFolder(const std::string& source, const TreeOptions& options) : tree_(source, options) {}

  stfs_info describe(const std::string& path) const override;
  ContentPtr open(const std::string& path, std::optional<uint64_t> size) const override;

 private:
  void ioctl(const std::string& path, unsigned command, stfs_head& head) const override;

  Tree tree_;
};

// A mounted folder, which takes no options, or else any SOURCE.
std::unique_ptr<ModelAccess> open_folder(const std::string& source, const std::string& options);

}  // namespace stfs::client
