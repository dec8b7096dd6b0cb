// The ioctls. A request that waits for a GPU does so in the blocking pool, so that it holds no FUSE
// worker and reads go on meanwhile. A signal to the caller interrupts the request.
#include "mount/log.h"
#include "mount/operations/filesystem.h"
#include "runtime/cancellation.h"

namespace stfs {
namespace {

// Any other error is a mistake of the caller's, who gets the message.
bool is_worth_logging(int error) {
  return error == EIO || error == ETIMEDOUT || error == gpu::error_worker_died ||
         error == gpu::error_cuda || error == gpu::error_no_driver;
}

// Unlike fuse_reply_err, this delivers the head along with the errno.
void send(fuse_req_t request, const gpu::Reply& reply, size_t room) {
  const stfs_head head = reply.head();
  if (is_worth_logging(head.error)) log_error_once(gpu::field_text(head.message));
  fuse_reply_ioctl(request, -head.error, reply.bytes().data(),
                   std::min(reply.bytes().size(), room));
}

void run_later(fuse_req_t request, const gpu::Caller& caller, gpu::Request accepted, size_t room) {
  Filesystem& filesystem = filesystem_of(request);
  try {
    if (++filesystem.queued_ioctls > Filesystem::most_queued_ioctls)
      fail(EAGAIN, "{} GPU requests are queued already", Filesystem::most_queued_ioctls);
    filesystem.waiting_ioctls.submit([=, &filesystem, accepted = std::move(accepted)] {
      const Cancellation on_any_signal([request] { return fuse_req_interrupted(request) != 0; });
      const gpu::Reply reply = filesystem.gpu.run(caller, accepted);
      --filesystem.queued_ioctls;
      send(request, reply, room);
    });
  } catch (...) {
    --filesystem.queued_ioctls;
    throw;
  }
}

void on_ioctl(fuse_req_t request, fuse_ino_t inode, unsigned command, void* /*argument*/,
              fuse_file_info* /*file*/, unsigned /*flags*/, const void* input, size_t input_size,
              size_t output_size) {
  if (!gpu::is_known_command(command)) {
    fuse_reply_err(request, ENOTTY);
    return;
  }
  Filesystem& filesystem = filesystem_of(request);
  const fuse_ctx& context = *fuse_req_ctx(request);
  const gpu::Caller caller{context.uid, context.gid,
                           filesystem.access.is_owner_or_root(context.uid)};
  try {
    gpu::Request accepted = filesystem.gpu.accept(
        caller, inode, command, {static_cast<const std::byte*>(input), input_size});
    if (gpu::Service::may_wait(accepted))
      return run_later(request, caller, std::move(accepted), output_size);
    send(request, filesystem.gpu.run(caller, accepted), output_size);
  } catch (const std::exception& error) {
    send(request, gpu::Reply(gpu::failure_head(error)), output_size);
  }
}

}  // namespace

void add_ioctl_operations(fuse_lowlevel_ops& operations) {
  operations.ioctl = on_ioctl;
}

}  // namespace stfs
