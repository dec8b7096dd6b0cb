#include "client/model_access.h"

#include <algorithm>
#include <thread>

#include "client/batcher.h"
#include "gpu/failure.h"
#include "runtime/cancellation.h"

namespace stfs::client {
namespace {

std::string_view dtype_of(const stfs_target& target) {
  return target.dtype != nullptr ? target.dtype : "";
}

// The daemon refuses the same paths, but on the local route the kernel would follow such a path.
void check_form(const stfs_target& target) {
  if (target.path == nullptr || *target.path == '\0') fail(EINVAL, "a target has no path");
  const std::vector<std::string_view> names = split(target.path, '/');
  if (*target.path == '/' || std::ranges::find(names, "..") != names.end()) {
    fail(EINVAL, "the path {} should be relative, without '..'", quote(target.path));
  }
  if (dtype_of(target).size() >= STFS_DTYPE_SIZE) {
    fail(gpu::error_other_dtype, "there is no dtype {}", quote(dtype_of(target)));
  }
}

void check_in_batches(const ModelAccess& folder, std::span<const stfs_target> targets) {
  Batcher batcher(folder, {});
  for (size_t i = 0; i < targets.size(); ++i) {
    batcher.add({.target = i,
                 .path = targets[i].path,
                 .file_offset = targets[i].size,
                 .ends_file = true,
                 .dtype = dtype_of(targets[i])});
  }
  batcher.flush();
}

void check_alone(const ModelAccess& folder, const stfs_target& target) {
  const stfs_info info = folder.describe(target.path);
  gpu::expect_dtype(target.path, gpu::field_text(info.dtype), dtype_of(target));
  gpu::expect_size(target.path, info.size, target.size);
}

}  // namespace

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

std::optional<Error> check_files(const ModelAccess& folder, std::span<const stfs_target> targets) {
  for (size_t i = 0; i < targets.size(); ++i) gpu::for_item(i, [&] { check_form(targets[i]); });
  try {
    check_in_batches(folder, targets);
    return std::nullopt;
  } catch (const Error& refusal) {
    if (refusal.code() != EPERM && refusal.code() != EOPNOTSUPP) throw;
    for (size_t i = 0; i < targets.size(); ++i) {
      Cancellation::check();
      gpu::for_item(i, [&] { check_alone(folder, targets[i]); });
    }
    return refusal;
  }
}

}  // namespace stfs::client
