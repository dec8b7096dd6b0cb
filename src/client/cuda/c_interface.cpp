// The functions of safetensors_fs.h. This is where exceptions become errno.
#include <climits>

#include "client/cuda/copy.h"
#include "gpu/cuda/device.h"

namespace {

using namespace stfs;

// `work` gives the whole result. A failure leaves only its head.
template <class Result, class Work>
int deliver(Result* out, const Work& work) noexcept {
  Result result{};
  try {
    result = work();
  } catch (const std::exception& error) {
    result.head = gpu::failure_head(error);
  }
  if (out != nullptr) *out = result;
  return result.head.error;
}

const char* required(const char* path) {
  if (path == nullptr) fail(EINVAL, "the path is null");
  return path;
}

}  // namespace

int stfs_copy(const char* folder, const stfs_target* targets, size_t count, stfs_route route,
              const volatile int* cancel, stfs_report* report) {
  return deliver(report, [&] {
    if (targets == nullptr && count > 0) fail(EINVAL, "the targets are null");
    if (count > INT_MAX) fail(E2BIG, "{} targets are too many for one call", count);
    if (const auto number = load<unsigned>(&route); number > STFS_ROUTE_LOCAL) {
      fail(EINVAL, "there is no route {}", number);
    }
    return client::copy(client::MountedFolder(required(folder)), {targets, count}, route, [&] {
      return cancel != nullptr && __atomic_load_n(cancel, __ATOMIC_RELAXED) != 0;
    });
  });
}

int stfs_describe(const char* path, stfs_info* info) {
  return deliver(info, [&] { return client::MountedFolder(required(path)).describe(""); });
}

int stfs_worker(const char* folder, int ordinal, uint32_t action, stfs_gpu_device* device) {
  return deliver(device, [&] {
    const client::MountedFolder mount(required(folder));
    stfs_gpu_device request{.gpu = gpu::Device(ordinal).uuid(), .action = action};
    mount.ask("", STFS_IOC_GPU_DEVICE, request.head, [] { return false; });
    return request;
  });
}
