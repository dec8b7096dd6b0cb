// A SOURCE with no mount: the tree that the daemon would serve, in this process.
#pragma once

#include "client/model_access.h"
#include "tree/tree.h"

namespace stfs::client {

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
