// The files of a model as a client reaches them: through a mount, or in a tree of the client's own.
// `check_files` compares the files with what a copy's targets expect.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/scope_guard.h"
#include "client/safetensors_fs.h"
#include "content/content.h"
#include "ioctl/safetensors_fs_ioctl.h"

namespace stfs::client {

class ModelAccess : Immovable {
 public:
  virtual ~ModelAccess() = default;

  // Makes an ioctl on a path, or on the folder itself if that is empty. `head` starts the command's
  // struct. The call goes on after signals and waits out a full queue, unless it is cancelled.
  void ask(const std::string& path, unsigned command, stfs_head& head) const;

  virtual stfs_info describe(const std::string& path) const;

  // The content may be read from many threads, and must not outlive the folder. A size that is
  // known already saves asking for it.
  virtual ContentPtr open(const std::string& path, std::optional<uint64_t> size) const = 0;

 private:
  // One attempt. It fails only if no reply came, and otherwise leaves the outcome in the head.
  // EOPNOTSUPP means that no daemon can be reached.
  virtual void ioctl(const std::string& path, unsigned command, stfs_head& head) const = 0;
};

// Checks that each target's file exists, and has the size and dtype that the target expects; fails
// for the first target that is wrong. Needs no GPU. Returns why the daemon takes no GPU commands
// from us, if it said so.
std::optional<Error> check_files(const ModelAccess& folder, std::span<const stfs_target> targets);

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

// Packs any number of items into batches, and sends each one when it is full.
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
