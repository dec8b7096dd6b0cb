#include "gpu/worker/protocol.h"

#include <poll.h>
#include <sys/socket.h>

#include "base/error.h"

namespace stfs::gpu {
namespace {

struct Envelope {
  Envelope(const std::byte* data, size_t size, size_t descriptor_count)
      : payload{const_cast<std::byte*>(data), size} {
    header.msg_iov = &payload;
    header.msg_iovlen = 1;
    if (descriptor_count == 0) return;
    header.msg_control = control;
    header.msg_controllen = CMSG_SPACE(descriptor_count * sizeof(int));
  }

  iovec payload;
  alignas(cmsghdr) char control[CMSG_SPACE(Channel::most_descriptors * sizeof(int))]{};
  msghdr header{};
};

[[noreturn]] void fail_to(const char* action) {
  if (errno == EAGAIN) errno = ETIMEDOUT;
  fail_errno("cannot {} a message", action);
}

}  // namespace

Descriptor Channel::connect() {
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0) {
    fail_errno("cannot make a pair of sockets");
  }
  socket_.reset(ends[0]);
  return Descriptor(ends[1]);
}

void Channel::set_timeout(std::chrono::seconds timeout) const {
  const timeval limit{.tv_sec = timeout.count()};
  for (const int option : {SO_RCVTIMEO, SO_SNDTIMEO}) {
    if (setsockopt(socket_.get(), SOL_SOCKET, option, &limit, sizeof limit) != 0) {
      fail_errno("cannot limit a socket's waits");
    }
  }
}

void Channel::send_bytes(Bytes bytes, std::span<const int> descriptors) const {
  Envelope envelope(bytes.data(), bytes.size(), descriptors.size());
  if (cmsghdr* rights = CMSG_FIRSTHDR(&envelope.header)) {
    *rights = {CMSG_LEN(descriptors.size_bytes()), SOL_SOCKET, SCM_RIGHTS};
    std::memcpy(CMSG_DATA(rights), descriptors.data(), descriptors.size_bytes());
  }
  if (TEMP_FAILURE_RETRY(sendmsg(socket_.get(), &envelope.header, MSG_NOSIGNAL)) < 0) {
    fail_to("send");
  }
}

bool Channel::receive_bytes(MutableBytes bytes, std::span<Descriptor> descriptors) const {
  Envelope envelope(bytes.data(), bytes.size(), descriptors.size());
  const ssize_t size =
      TEMP_FAILURE_RETRY(recvmsg(socket_.get(), &envelope.header, MSG_CMSG_CLOEXEC));
  if (size == 0 || (size < 0 && errno == ECONNRESET)) return false;
  if (size < 0) fail_to("receive");

  size_t count = 0;
  if (cmsghdr* rights = CMSG_FIRSTHDR(&envelope.header)) {
    count = std::min((rights->cmsg_len - CMSG_LEN(0)) / sizeof(int), descriptors.size());
    for (size_t i = 0; i < count; ++i) {
      descriptors[i].reset(load<int>(CMSG_DATA(rights) + i * sizeof(int)));
    }
  }
  if (static_cast<size_t>(size) != bytes.size() || count != descriptors.size()) {
    fail(EBADMSG, "a message arrived incomplete");
  }
  return true;
}

bool Channel::is_readable() const {
  pollfd watched{socket_.get(), POLLIN};
  return TEMP_FAILURE_RETRY(poll(&watched, 1, 0)) > 0;
}

void Channel::stop_sending() const {
  shutdown(socket_.get(), SHUT_WR);
}

}  // namespace stfs::gpu
