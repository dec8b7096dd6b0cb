#include "client/model_access.h"

#include <thread>

#include "gpu/failure.h"
#include "runtime/cancellation.h"

namespace stfs::client {

void ModelAccess::ask(const std::string& path, unsigned command, stfs_head& head) const {
  head.version = STFS_IOCTL_VERSION;
  do {
    Cancellation::check();
    if (head.error == EAGAIN) std::this_thread::sleep_for(std::chrono::milliseconds(1));
    ioctl(path, command, head);
  } while (head.error == EINTR || head.error == EAGAIN);
  if (head.error != 0) throw gpu::Failure(head);
}

stfs_info ModelAccess::describe(const std::string& path) const {
  stfs_info info{};
  ask(path, STFS_IOC_INFO, info.head);
  return info;
}

}  // namespace stfs::client
