// A stop token for one request: it fires when the caller gets a signal, or the mount closes.
// It must end before the reply, which frees the request.
#pragma once

#include <fuse_lowlevel.h>

#include <stop_token>

namespace stfs {

class Interruption {
 public:
  Interruption(fuse_req_t request, const std::stop_token& closing)
      : request_(request), on_closing_(closing, Stopper{source_}) {
    const auto on_interrupt = [](fuse_req_t, void* source) {
      static_cast<std::stop_source*>(source)->request_stop();
    };
    fuse_req_interrupt_func(request, on_interrupt, &source_);
  }

  // This waits for a callback that is running, since libfuse calls it under the request's lock.
  ~Interruption() { fuse_req_interrupt_func(request_, nullptr, nullptr); }

  std::stop_token token() const { return source_.get_token(); }

 private:
  struct Stopper {
    std::stop_source& source;
    void operator()() const { source.request_stop(); }
  };

  fuse_req_t request_;
  std::stop_source source_;
  std::stop_callback<Stopper> on_closing_;
};

}  // namespace stfs
