// The kernel's queue of requests, as the workers see it. Unit tests put their own in its place.
#pragma once

#include <memory>

namespace stfs {

class RequestQueue {
 public:
  // One thread's buffer for the request that it is serving.
  class Receiver {
   public:
    virtual ~Receiver() = default;

    // Takes a request without waiting. Returns its size, 0 once unmounted, or minus an errno:
    // -EAGAIN if none is queued.
    virtual int receive() noexcept = 0;

    // Answers the request that was received.
    virtual void process() noexcept = 0;
  };

  virtual ~RequestQueue() = default;

  // It is readable while `receive` has something to return.
  virtual int descriptor() const = 0;
  virtual std::unique_ptr<Receiver> make_receiver() = 0;
};

}  // namespace stfs
