// Opening and reading.
#include <algorithm>

#include "base/scratch.h"
#include "mount/dispatch/reply.h"
#include "mount/operations/filesystem.h"
#include "mount/operations/operations.h"

namespace stfs {
namespace {

void on_open(fuse_req_t request, fuse_ino_t inode, fuse_file_info* file) {
  answer(request, [&] {
    Filesystem& filesystem = filesystem_of(request);
    // The kernel refuses this itself, unless the caller made a writable mount for /dev/fd/N.
    if ((file->flags & O_ACCMODE) != O_RDONLY) fail(EROFS, "the mount is read-only");
    ContentPtr content = filesystem.tree.open(inode).content;
    // Only a direct read can be interrupted, or be answered with the part that is ready.
    file->direct_io = filesystem.direct_io || content->is_slow();
    file->keep_cache = 1;
    file->noflush = 1;
    file->fh = filesystem.open_files.add(std::move(content));
    if (fuse_reply_open(request, file) != 0) filesystem.open_files.remove(file->fh);
  });
}

// Unless it is slow, a read is answered in full or not at all: the kernel would take a short reply
// for the end of the file, and fill its cache with zeros.
void on_read(fuse_req_t request, fuse_ino_t /*inode*/, size_t size, off_t position,
             fuse_file_info* file) {
  answer_read(request, [&] {
    Filesystem& filesystem = filesystem_of(request);
    ContentPtr content = filesystem.open_files.find(file->fh);
    const uint64_t offset = std::min<uint64_t>(position, content->size());
    const size_t length = std::min<uint64_t>(size, content->size() - offset);
    if (length == 0) return reply_bytes(request, nullptr, 0);

    if (content->is_slow()) {
      // A private mapping fills the page cache even for a direct file; the kernel sends those reads
      // with no lock owner.
      const bool is_direct = file->lock_owner != 0;
      return filesystem.slow_reads.start(request, std::move(content), offset, length, is_direct);
    }
    if (const Bytes mapped = content->mapped(offset, length); !mapped.empty()) {
      return reply_bytes(request, mapped.data(), length);
    }
    if (content->band_end(offset) != 0) {
      return filesystem.band_reads.add(request, std::move(content), offset, length);
    }
    const Scratch buffer(length);
    content->read(offset, buffer.bytes());
    reply_bytes(request, buffer.data(), length);
  });
}

void on_release(fuse_req_t request, fuse_ino_t /*inode*/, fuse_file_info* file) {
  filesystem_of(request).open_files.remove(file->fh);
  fuse_reply_err(request, 0);
}

}  // namespace

void add_file_operations(fuse_lowlevel_ops& operations) {
  operations.open = on_open;
  operations.read = on_read;
  operations.release = on_release;
}

}  // namespace stfs
