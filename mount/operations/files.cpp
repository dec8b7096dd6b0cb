// Opening, reading and closing.
//
// A reply that is lent from a source's mapping is copied by the kernel after we have checked the
// source, and cannot be recalled. So the source is checked again afterwards. If it has changed, the
// file is spoilt: reaching its end, closing it and opening it again all fail.
#include <algorithm>

#include "base/scratch.h"
#include "content/read_ahead.h"
#include "mount/dispatch/reply.h"
#include "mount/operations/filesystem.h"
#include "mount/requester.h"

namespace stfs {
namespace {

// A smaller file is copied, and cached for everyone: that costs less than asking /proc who opens
// it, and than the round trip at `close`.
bool is_large(const Content& content) {
  return content.size() > 64 * KiB;
}

void refuse_if_spoilt(const Filesystem& filesystem, Inode inode) {
  if (filesystem.open_files.is_spoilt(inode)) fail(EIO, "a source changed while it was being read");
}

// Waits until the handle's lent replies have been checked.
void confirm_earlier_reads(const Filesystem& filesystem, Inode inode, Handle& handle) {
  const std::unique_lock lock(handle.lending);
  refuse_if_spoilt(filesystem, inode);
}

void on_open(fuse_req_t request, fuse_ino_t inode, fuse_file_info* file) {
  answer(request, [&] {
    Filesystem& filesystem = filesystem_of(request);
    // The kernel refuses this itself, unless the caller made a writable mount for /dev/fd/N.
    if ((file->flags & O_ACCMODE) != O_RDONLY) fail(EROFS, "the mount is read-only");
    refuse_if_spoilt(filesystem, inode);
    ContentPtr content = filesystem.tree.open(inode).content;
    const bool is_slow = content->cost() == Cost::whole_pass;
    const bool streams = filesystem.cache != CacheMode::always && !is_slow && is_large(*content) &&
                         reads_in_large_blocks(fuse_req_ctx(request)->pid);
    if (streams) content = with_read_ahead(content);
    // Only a direct read can be interrupted, which slow files need.
    file->direct_io = streams || is_slow || filesystem.cache == CacheMode::never;
    file->keep_cache = 1;
    file->noflush = !is_large(*content);
    file->fh = filesystem.open_files.add(std::move(content));
    if (fuse_reply_open(request, file) != 0) filesystem.open_files.remove(file->fh);
  });
}

// Returns whether it replied.
bool reply_lent(fuse_req_t request, Inode inode, Handle& handle, uint64_t offset, size_t length) {
  OpenFiles& open_files = filesystem_of(request).open_files;
  std::shared_lock loan(handle.lending, std::defer_lock);
  try {
    return handle.content->lend(offset, length, [&](Bytes bytes) {
      loan.lock();
      reply_bytes(request, bytes.data(), length);
    });
  } catch (const std::exception& error) {
    if (!loan) throw;
    open_files.spoil(inode);
    log_error_once(message_of(error));
    return true;
  }
}

// A read is answered in full or not at all: the kernel would take a short reply for the end of the
// file, and fill its cache with zeros.
void on_read(fuse_req_t request, fuse_ino_t inode, size_t size, off_t position,
             fuse_file_info* file) {
  answer_read(request, [&] {
    Filesystem& filesystem = filesystem_of(request);
    const std::shared_ptr<Handle> handle = filesystem.open_files.find(file->fh);
    const Content& content = *handle->content;
    const uint64_t offset = std::min<uint64_t>(position, content.size());
    const size_t length = std::min<uint64_t>(size, content.size() - offset);
    if (length == 0) {
      confirm_earlier_reads(filesystem, inode, *handle);
      return reply_bytes(request, nullptr, 0);
    }
    if (handle->cost >= Cost::reduced)
      return filesystem.slow_reads.start(request, handle->content, offset, length);
    if (is_large(content) && reply_lent(request, inode, *handle, offset, length)) return;

    const Scratch buffer(length);
    content.read(offset, buffer.bytes());
    reply_bytes(request, buffer.data(), length);
  });
}

void on_flush(fuse_req_t request, fuse_ino_t inode, fuse_file_info* file) {
  answer(request, [&] {
    const Filesystem& filesystem = filesystem_of(request);
    confirm_earlier_reads(filesystem, inode, *filesystem.open_files.find(file->fh));
    fuse_reply_err(request, 0);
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
  operations.flush = on_flush;
  operations.release = on_release;
}

}  // namespace stfs
