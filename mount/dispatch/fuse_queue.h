// The RequestQueue of a libfuse session.
#pragma once

#include <fuse_lowlevel.h>

#include <cstdlib>

#include "mount/dispatch/request_queue.h"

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
    void process() noexcept override { fuse_session_process_buf(session_, &request_); }

   private:
    fuse_session* const session_;
    fuse_buf request_{};
  };

  fuse_session* const session_;
};

}  // namespace stfs
