// A line on a terminal that says what has been fetched, while a remote model is slow to load.
#pragma once

#include "runtime/timer.h"

namespace stfs {

// Shows the line for as long as it lives, but only if `fd` is a terminal and a request was sent.
class FetchProgress {
 public:
  explicit FetchProgress(int fd);
  ~FetchProgress();

 private:
  void show();

  const int fd_;
  const uint64_t requests_before_;
  const uint64_t bytes_before_;
  int ticks_ = 1;
  int width_ = 0;
  Timer timer_{[this] { show(); }};
};

}  // namespace stfs
