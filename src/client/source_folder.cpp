#include "client/source_folder.h"

#include "base/text.h"
#include "client/mounted_folder.h"
#include "gpu/service/request.h"
#include "options/table.h"

namespace stfs::client {

stfs_info SourceFolder::describe(const std::string& path) const {
  return gpu::info_of(tree_.open(Tree::root, path), quote(path));
}

ContentPtr SourceFolder::open(const std::string& path, std::optional<uint64_t> /*size*/) const {
  return tree_.open(Tree::root, path).content;
}

void SourceFolder::ioctl(const std::string& /*path*/, unsigned /*command*/,
                         stfs_head& /*head*/) const {
  fail(EOPNOTSUPP, "the model is not mounted, so there is no daemon");
}

std::unique_ptr<ModelAccess> open_folder(const std::string& source, const std::string& options) {
  if (!MountedFolder::is_at(source))
    return std::make_unique<SourceFolder>(source, parse_tree_options({&options, 1}));
  if (!options.empty())
    fail(EINVAL, "{} is mounted, and takes no options; give them to the mount instead", source);
  return std::make_unique<MountedFolder>(source);
}

}  // namespace stfs::client
