#include "io/local/permissions.h"

#include <sys/xattr.h>
// The kernel's headers must follow the C library's.
#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>
#include <linux/xattr.h>

#include <array>
#include <cerrno>

#include "base/bytes.h"
#include "base/function_ref.h"

namespace stfs {
namespace {

// An access list can shut out a named user or group, whatever the mode says of others.
bool is_granted_to_all(unsigned right, mode_t mode, FunctionRef<ssize_t(void*, size_t)> get_list) {
  if ((mode & right) == 0 || (mode >> 3 & right) == 0) return false;
  std::array<std::byte, 4 * KiB> list;
  const ssize_t size = get_list(list.data(), list.size());
  if (size < 0) return errno == ENODATA || errno == EOPNOTSUPP;
  for (ssize_t at = sizeof(posix_acl_xattr_header); at < size;
       at += sizeof(posix_acl_xattr_entry)) {
    const auto entry = load<posix_acl_xattr_entry>(&list[at]);
    if (entry.e_tag != ACL_USER_OBJ && (entry.e_perm & right) == 0) return false;
  }
  return true;
}

}  // namespace

bool everyone_can_read(int fd, const struct stat& status) {
  return is_granted_to_all(ACL_READ, status.st_mode, [&](void* list, size_t size) {
    return fgetxattr(fd, XATTR_NAME_POSIX_ACL_ACCESS, list, size);
  });
}

bool everyone_can_reach(std::filesystem::path path) {
  const auto get_list = [&](void* list, size_t size) {
    return getxattr(path.c_str(), XATTR_NAME_POSIX_ACL_ACCESS, list, size);
  };
  while (path.has_relative_path()) {
    path = path.parent_path();
    struct stat status {};
    if (stat(path.c_str(), &status) != 0) return false;
    if (!is_granted_to_all(ACL_EXECUTE, status.st_mode, get_list)) return false;
  }
  return true;
}

}  // namespace stfs
