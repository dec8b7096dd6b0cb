#include "mount/operations/filesystem.h"

#include <sys/statvfs.h>

#include "base/checked.h"
#include "base/file_names.h"

namespace stfs {
namespace {

void on_init(void* data, fuse_conn_info* connection) {
  // Nothing changes, so nothing needs revalidating. Requests are too small to gain from splicing.
  connection->want &= ~(FUSE_CAP_AUTO_INVAL_DATA | FUSE_CAP_SPLICE_READ);
  // Left to choose, the kernel asks for attributes with only the first page of a listing.
  connection->want &= ~FUSE_CAP_READDIRPLUS_AUTO;
  connection->want |= connection->capable & FUSE_CAP_CACHE_SYMLINKS;
#ifdef FUSE_CAP_DIRECT_IO_ALLOW_MMAP
  connection->want |= connection->capable & FUSE_CAP_DIRECT_IO_ALLOW_MMAP;
#endif
  // Read-ahead on a stalled source holds these slots, and must leave some for the other sources.
  connection->max_background = 1024;
  connection->congestion_threshold = 768;
  static_cast<Filesystem*>(data)->saw_init = true;
}

void on_statfs(fuse_req_t request, fuse_ino_t /*inode*/) {
  const Filesystem& filesystem = filesystem_of(request);
  struct statvfs status {};
  status.f_bsize = status.f_frsize = 4096;
  status.f_namemax = max_name_length;
  // The kernel checks no permission for this call, and a private model's size is private too.
  if (filesystem.access.lets_read(*fuse_req_ctx(request))) {
    status.f_blocks = divide_up(filesystem.tree.totals().bytes, status.f_frsize);
    status.f_files = filesystem.tree.catalog().size();
  }
  fuse_reply_statfs(request, &status);
}

}  // namespace

fuse_lowlevel_ops operations() {
  fuse_lowlevel_ops operations{};
  operations.init = on_init;
  operations.statfs = on_statfs;
  add_name_operations(operations);
  add_file_operations(operations);
  add_ioctl_operations(operations);
  return operations;
}

}  // namespace stfs
