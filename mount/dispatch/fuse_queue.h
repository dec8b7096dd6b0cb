// The RequestQueue of a libfuse session.
#pragma once

#include <fuse_lowlevel.h>

#include <cstdlib>

#include "mount/dispatch/request_queue.h"
#include "mount/heap.h"

namespace stfs {

class FuseQueue final : public RequestQueue {
 public:
  explicit FuseQueue(fuse_session* session) : session_(session) {}

  int descriptor() const override { return fuse_session_fd(session_); }
  std::unique_ptr<Receiver> make_receiver() override { return std::make_unique<Buffer>(session_); }

 private:
  class Buffer final : public Receiver {
   public:
    explicit Buffer(fuse_session* session) : session_(session) {}
    ~Buffer() override { std::free(request_.mem); }

    int receive() noexcept override { return fuse_session_receive_buf(session_, &request_); }

    // Requests are small, except that a daemon which has fallen behind is sent up to 1 MiB of
    // forgotten inodes at once. Each worker would keep the pages that such a request filled.
    void process() noexcept override {
      const MutableBytes filled(static_cast<std::byte*>(request_.mem), request_.size);
      fuse_session_process_buf(session_, &request_);
      if (filled.size() > 32 * KiB) release_pages(filled);
    }

   private:
    fuse_session* const session_;
    fuse_buf request_{};
  };

  fuse_session* const session_;
};

}  // namespace stfs
