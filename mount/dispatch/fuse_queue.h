// The RequestQueue of a libfuse session.
#pragma once

#include <fuse_lowlevel.h>

#include <cstdlib>

#include "mount/dispatch/band_reads.h"
#include "mount/dispatch/request_queue.h"

namespace stfs {

class FuseQueue final : public RequestQueue {
 public:
  FuseQueue(fuse_session* session, BandReads& band_reads)
      : session_(session), band_reads_(band_reads) {}

  int descriptor() const override { return fuse_session_fd(session_); }
  std::unique_ptr<Receiver> make_receiver() override { return std::make_unique<Buffer>(session_); }
  bool has_deferred() const override { return band_reads_.has_waiting(); }
  void serve_deferred(bool may_grow) noexcept override { band_reads_.serve_waiting(may_grow); }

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
  BandReads& band_reads_;
};

}  // namespace stfs
