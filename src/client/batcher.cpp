#include "client/batcher.h"

#include <algorithm>

#include "base/text.h"
#include "gpu/failure.h"

namespace stfs::client {
namespace {

// Between batches a caller can be cancelled from another thread, and others get a turn.
constexpr uint64_t enough_bytes = 1 * GiB;

}  // namespace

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
