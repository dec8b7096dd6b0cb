// Extended attributes.
#include "mount/dispatch/reply.h"
#include "mount/operations/filesystem.h"

namespace stfs {
namespace {

// A size of 0 asks how much room is needed.
void reply_sized(fuse_req_t request, std::string_view bytes, size_t size) {
  if (size == 0) {
    fuse_reply_xattr(request, bytes.size());
  } else if (size < bytes.size()) {
    fuse_reply_err(request, ERANGE);
  } else {
    reply_bytes(request, bytes.data(), bytes.size());
  }
}

void on_getxattr(fuse_req_t request, fuse_ino_t inode, const char* asked, size_t size) {
  answer(request, [&] {
    std::string name = asked;
    if (name == "shape" || name == "dtype") name.insert(0, "user.");
    // With ENODATA, `ls -l` would go on to ask every file for its ACL and its security label.
    int error = EOPNOTSUPP;
    if (name.starts_with("user.")) {
      if (const auto value = filesystem_of(request).tree.attribute(inode, name)) {
        return reply_sized(request, *value, size);
      }
      error = ENODATA;
    }
    fuse_reply_err(request, error);
  });
}

void on_listxattr(fuse_req_t request, fuse_ino_t inode, size_t size) {
  answer(request, [&] {
    const Filesystem& filesystem = filesystem_of(request);
    std::string names;
    // The kernel checks no permission for a listing, and the root lists the metadata's keys.
    if (inode != Tree::root || filesystem.access.lets_read(*fuse_req_ctx(request))) {
      for (const std::string& name : filesystem.tree.listed_attributes(inode)) {
        names.append(name).push_back('\0');
      }
    }
    reply_sized(request, names, size);
  });
}

}  // namespace

void add_attribute_operations(fuse_lowlevel_ops& operations) {
  operations.getxattr = on_getxattr;
  operations.listxattr = on_listxattr;
}

}  // namespace stfs
