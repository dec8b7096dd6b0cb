#include "gpu/service/service.h"

namespace stfs::gpu {

Request Service::accept(const Caller& caller, Inode inode, unsigned command, Bytes input) const {
  // First, so that not even the choice of an error tells others anything. INFO needs no check:
  // it says no more than the attributes of a file that the caller has open.
  if (is_gpu_command(command)) {
    if (!caller.is_owner_or_root) fail(EPERM, "GPU commands are for the mount's owner and root");
    if (!is_enabled_) fail(EOPNOTSUPP, "this was mounted with gpu=off");
  }
  return parse_request(tree_, inode, command, input);
}

bool Service::may_wait(const Request& request) {
  if (const auto* copy = std::get_if<CopyRequest>(&request)) return copy->done < copy->total;
  const auto* device = std::get_if<stfs_gpu_device>(&request);
  return device != nullptr && device->action != STFS_DEVICE_STATUS;
}

Reply Service::run(const Caller& caller, const Request& request) noexcept {
  const auto* copying = std::get_if<CopyRequest>(&request);
  try {
    if (copying != nullptr) return Reply(copy(caller, *copying));
    if (const auto* info = std::get_if<stfs_info>(&request)) return Reply(*info);
    return Reply(control(caller, std::get<stfs_gpu_device>(request)));
  } catch (const std::exception& error) {
    stfs_head head = failure_head(error);
    if (copying != nullptr) head.done = copying->done;
    return Reply(head);
  }
}

stfs_head Service::copy(const Caller& caller, const CopyRequest& request) {
  stfs_head head = success_head(request.done);
  if (head.done < request.total) {
    workers_.with_lane({request.gpu, caller.uid, caller.gid},
                       [&](Lane& lane) { head.done = lane.copy(request); });
  }
  if (head.done < request.total) {
    head.error = EINTR;
    set_field(head.message, "interrupted; send the same struct again to go on");
  }
  return head;
}

stfs_gpu_device Service::control(const Caller& caller, stfs_gpu_device device) {
  const Assignment assignment{device.gpu, caller.uid, caller.gid};
  if (device.action == STFS_DEVICE_START) workers_.with_lane(assignment, [](Lane&) {});
  if (device.action == STFS_DEVICE_RELEASE) workers_.release(assignment);
  workers_.report(assignment, device);
  return device;
}

}  // namespace stfs::gpu
