// Notices a server that is silent, or so slow that waiting for it makes no sense.
#pragma once

#include "io/remote/http/connections.h"

namespace stfs::http {

class Pace {
 public:
  explicit Pace(Seconds timeout) : timeout_(timeout) {}

  void count(uint64_t bytes);
  void restart();

  // Throws Transient if the timeout has passed without a few KiB from this server.
  void check(const Url& url) const;

 private:
  Seconds timeout_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  uint64_t bytes_ = 0;  // Since `start_`.
};

}  // namespace stfs::http
