#include "mount/operations/ioctls.h"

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

void on_ioctl(fuse_req_t request, fuse_ino_t inode, unsigned command, void* /*argument*/,
              fuse_file_info* /*file*/, unsigned /*flags*/, const void* input, size_t input_size,
              size_t output_size) {
  if (!gpu::is_known_command(command)) {
    fuse_reply_err(request, ENOTTY);
    return;
  }
  Filesystem& filesystem = filesystem_of(request);
  const fuse_ctx& context = *fuse_req_ctx(request);
  filesystem.ioctls.handle(
      request, {context.uid, context.gid, filesystem.access.is_owner_or_root(context.uid)}, inode,
      command, {static_cast<const std::byte*>(input), input_size}, output_size);
}

}  // namespace

Ioctls::Ioctls(const Tree& tree, const gpu::Options& options)
    : service_(tree, options, {"mount.safetensors", std::string(gpu_worker_flag)}) {}

void Ioctls::handle(fuse_req_t request, const gpu::Caller& caller, Inode inode, unsigned command,
                    Bytes input, size_t room) noexcept {
  try {
    gpu::Request accepted = service_.accept(caller, inode, command, input);
    if (gpu::Service::may_wait(accepted)) return queue(request, caller, std::move(accepted), room);
    send(request, service_.run(caller, accepted), room);
  } catch (const std::exception& error) {
    send(request, gpu::Reply(gpu::failure_head(error)), room);
  }
}

void Ioctls::queue(fuse_req_t request, const gpu::Caller& caller, gpu::Request accepted,
                   size_t room) {
  try {
    if (++queued_ > most_queued) fail(EAGAIN, "{} GPU requests are queued already", most_queued);
    running_.submit([=, this, accepted = std::move(accepted)] {
      const gpu::Reply reply = run(request, caller, accepted);
      --queued_;
      send(request, reply, room);
    });
  } catch (...) {
    --queued_;
    throw;
  }
}

gpu::Reply Ioctls::run(fuse_req_t request, const gpu::Caller& caller,
                       const gpu::Request& accepted) noexcept {
  const Cancellation on_any_signal([request] { return fuse_req_interrupted(request) != 0; });
  return service_.run(caller, accepted);
}

void Ioctls::stop() {
  service_.close();
  running_.finish();
}

void add_ioctl_operations(fuse_lowlevel_ops& operations) {
  operations.ioctl = on_ioctl;
}

}  // namespace stfs
