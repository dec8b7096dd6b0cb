// One end of a connection between two of our processes. It carries whole structs, and descriptors.
#pragma once

#include <chrono>
#include <type_traits>

#include "base/bytes.h"
#include "base/descriptor.h"

namespace stfs::gpu {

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
