// Packs any number of items into batches, and sends each one when it is full.
#pragma once

#include <vector>

#include "client/model_access.h"

namespace stfs::client {

struct Item {
  size_t target;  // The caller's index, to report if this item fails.
  std::string_view path;
  uint64_t file_offset = 0;
  uint64_t length = 0;
  const stfs_gpu_handle* handle = nullptr;  // Needed unless the length is 0.
  uint64_t device_offset = 0;
  bool ends_file = false;
  std::string_view dtype;
};

class Batcher {
 public:
  Batcher(const ModelAccess& folder, const stfs_gpu_uuid& gpu)
      : folder_(folder), batch_{.gpu = gpu} {}

  void add(const Item& item);

  // Sends what is left. When it returns, all that was added has arrived.
  void flush();

 private:
  size_t handle_index(const Item& item) const;  // The count of handles, if it is new.
  bool has_room_for(const Item& item) const;

  const ModelAccess& folder_;
  stfs_gpu_batch batch_;
  std::vector<size_t> targets_;
  size_t names_size_ = 0;
  uint64_t bytes_ = 0;
};

}  // namespace stfs::client
