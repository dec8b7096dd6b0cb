#include "client/model_access.h"

#include <algorithm>
#include <thread>

#include "base/text.h"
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

// Between batches a caller can be cancelled from another thread, and others get a turn.
constexpr uint64_t enough_bytes = 1 * GiB;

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

void Batcher::add(const Item& item) {
  gpu::for_item(item.target, [&] {
    if (item.path.size() >= sizeof batch_.names) {
      fail(ENAMETOOLONG, "the path {} is too long", quote(item.path));
    }
  });
  if (!has_room_for(item)) flush();

  stfs_gpu_item& added = batch_.items[batch_.item_count++];
  added = {item.file_offset, item.length, item.device_offset, static_cast<uint16_t>(names_size_)};
  if (item.ends_file) added.flags = STFS_ITEM_ENDS_FILE;
  gpu::set_field(added.dtype, item.dtype);
  if (item.length > 0) {
    added.handle = handle_index(item);
    if (added.handle == batch_.handle_count) batch_.handles[batch_.handle_count++] = *item.handle;
  }
  gpu::set_field(std::span(batch_.names).subspan(names_size_, item.path.size() + 1), item.path);
  names_size_ += item.path.size() + 1;
  bytes_ += item.length;
  targets_.push_back(item.target);
}

void Batcher::flush() {
  if (targets_.empty()) return;
  try {
    folder_.ask("", STFS_IOC_GPU_BATCH, batch_.head);
  } catch (const gpu::Failure& failure) {
    if (failure.item() == gpu::no_item) throw;
    throw gpu::Failure(failure, static_cast<int>(targets_.at(failure.item())));
  }
  batch_.item_count = batch_.handle_count = 0;
  names_size_ = bytes_ = 0;
  targets_.clear();
}

size_t Batcher::handle_index(const Item& item) const {
  const std::span handles(batch_.handles, batch_.handle_count);
  const auto is_same = [&](const stfs_gpu_handle& handle) {
    return std::ranges::equal(handle.bytes, item.handle->bytes);
  };
  return std::ranges::find_if(handles, is_same) - handles.begin();
}

bool Batcher::has_room_for(const Item& item) const {
  return batch_.item_count < STFS_BATCH_ITEMS && bytes_ < enough_bytes &&
         names_size_ + item.path.size() < sizeof batch_.names &&
         (item.length == 0 || handle_index(item) < STFS_BATCH_HANDLES);
}

}  // namespace stfs::client
