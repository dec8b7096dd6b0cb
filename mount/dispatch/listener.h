// Waits for the kernel's next request, on one thread at a time. The listener makes the device
// non-blocking, so that no other thread ever sleeps there, where each request would wake that
// thread for nothing.
#pragma once

#include <atomic>

#include "base/descriptor.h"

namespace stfs {

class Listener {
 public:
  explicit Listener(int device);

  // Returns true once a request may have arrived, or false at once if another thread is listening.
  bool try_listen();
  bool is_listening() const { return is_listening_; }

  // Ends the current wait, and makes later ones return at once.
  void stop();

 private:
  bool poll_for(int milliseconds) const;

  const int device_;
  Descriptor stopped_;
  std::atomic<bool> is_listening_ = false;
  bool is_busy_ = false;  // The last wait was short. Only the listening thread uses this.
};

}  // namespace stfs
