// What the daemon and a worker say to each other. Both are the same program, so it has no version.
//
// A lane carries one request at a time, and has a socket, a ring, a thread and a stream of its own:
//
//   daemon                  worker
//   (a new lane)            ready
//   open(handles)           opened(windows), or refused
//   drain(slot) ...         drained(slot) ..., as the copies arrive
//   close                   closed: all has arrived, and the handles are closed
//
// In place of any answer the worker may say `failed`, after which it says no more on that lane.
#pragma once

#include <sys/types.h>

#include <array>

#include "gpu/pump.h"
#include "ioctl/safetensors_fs_ioctl.h"

namespace stfs::gpu {

// Where a worker finds its first socket.
inline constexpr int control_descriptor = 3;

// The first message on the control socket. Each later message is a NewLane.
struct Assignment {
  stfs_gpu_uuid gpu;
  uid_t uid;
  gid_t gid;
};

// It comes with two descriptors: the lane's socket, and its ring.
struct NewLane {};

struct Order {
  enum class Kind : uint32_t { open, drain, close };

  Kind kind;
  uint32_t slot;
  uint64_t count;  // Of handles or pieces.
  std::array<stfs_gpu_handle, STFS_BATCH_HANDLES> handles;
  std::array<Piece, STFS_BATCH_ITEMS> pieces;
};

// The memory behind a handle, in the worker's addresses.
struct Window {
  uint64_t address;
  uint64_t size;
};

struct DeviceFacts {
  uint32_t driver_version;
  uint32_t pins_rings;
  char name[sizeof(stfs_gpu_device::name)];
};

struct Answer {
  enum class Kind : uint32_t { ready, opened, refused, drained, closed, failed };

  Kind kind;
  uint32_t slot;
  stfs_head failure;  // The item of a refusal is the index of the handle.
  DeviceFacts device;
  std::array<Window, STFS_BATCH_HANDLES> windows;
};

}  // namespace stfs::gpu
