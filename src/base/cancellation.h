// Lets whoever waits for a server give up when the reader is killed, although the calls in between
// take no stop token. `parallel_for` passes it on to its helpers.
#pragma once

#include <functional>
#include <utility>

#include "base/error.h"

namespace stfs {

class Cancellation {
 public:
  using Test = std::function<bool()>;

  // While this lives, `test` tells whether this thread's work is still wanted. It may be null.
  explicit Cancellation(const Test* test) : outer_(std::exchange(current_, test)) {}
  Cancellation(const Cancellation&) = delete;
  Cancellation& operator=(const Cancellation&) = delete;
  ~Cancellation() { current_ = outer_; }

  static const Test* current() { return current_; }

  // Fails with EINTR if the work is no longer wanted.
  static void check() {
    if (current_ != nullptr && (*current_)()) fail(EINTR, "interrupted");
  }

 private:
  static inline thread_local const Test* current_ = nullptr;
  const Test* outer_;
};

}  // namespace stfs
