// Turns the bytes of an ioctl into a request, checking all that can be checked without a GPU.
#pragma once

#include <variant>
#include <vector>

#include "ioctl/safetensors_fs_ioctl.h"
#include "tree/tree.h"

namespace stfs::gpu {

struct CopyRequest {
  struct Item {
    ContentPtr content;
    uint64_t file_offset;  // The range lies inside the content.
    uint64_t length;
    uint64_t device_offset;
    size_t handle;  // Valid unless the length is 0.
  };

  stfs_gpu_uuid gpu;
  std::vector<stfs_gpu_handle> handles;
  std::vector<Item> items;
  uint64_t total = 0;
  uint64_t done = 0;  // By an earlier attempt; at most `total`.
};

// A stfs_info is already its own answer.
using Request = std::variant<stfs_info, CopyRequest, stfs_gpu_device>;

// The answer to STFS_IOC_INFO. `what` names the file, if it is no array.
stfs_info info_of(Dtype dtype, const Shape& shape, uint64_t size);
stfs_info info_of(const OpenFile& file, std::string_view what);

// Whether this is one of our commands, whatever size it gives for its struct.
bool is_known_command(unsigned command);
bool is_gpu_command(unsigned command);

// `command` is known, and `inode` is what it was called on. This reads no tensor data.
Request parse_request(const Tree& tree, Inode inode, unsigned command, Bytes input);

}  // namespace stfs::gpu
