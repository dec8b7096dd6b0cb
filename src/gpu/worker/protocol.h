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
#include <chrono>
#include <type_traits>

#include "base/bytes.h"
#include "base/descriptor.h"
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

// One end of a connection between two of our processes. It carries whole structs, and descriptors.
class Channel {
 public:
  static constexpr size_t most_descriptors = 2;

  Channel() = default;
  explicit Channel(Descriptor socket) : socket_(std::move(socket)) {}

  // Makes this one end of a new connection, and returns the other.
  Descriptor connect();

  // From now on a longer wait fails with ETIMEDOUT.
  void set_timeout(std::chrono::seconds timeout) const;

  // Fails with EPIPE if the other end is closed.
  template <class Message>
  void send(const Message& message, std::span<const int> descriptors = {}) const {
    static_assert(std::is_trivially_copyable_v<Message>);
    send_bytes(std::as_bytes(std::span(&message, 1)), descriptors);
  }

  // Returns false if the other end is closed.
  template <class Message>
  bool receive(Message& message, std::span<Descriptor> descriptors = {}) const {
    static_assert(std::is_trivially_copyable_v<Message>);
    return receive_bytes(std::as_writable_bytes(std::span(&message, 1)), descriptors);
  }

  // Whether `receive` would return at once.
  bool is_readable() const;

  // The other end then sees this end as closed, but this end can still receive.
  void stop_sending() const;

 private:
  void send_bytes(Bytes bytes, std::span<const int> descriptors) const;
  bool receive_bytes(MutableBytes bytes, std::span<Descriptor> descriptors) const;

  Descriptor socket_;
};

}  // namespace stfs::gpu
