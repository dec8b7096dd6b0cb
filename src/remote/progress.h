// A line on a terminal that says what has been fetched, while a remote model is slow to load.
#pragma once

#include <thread>

namespace stfs {

// For as long as it lives. It writes nothing unless `fd` is a terminal and a request was sent.
class FetchProgress {
 public:
  explicit FetchProgress(int fd);

 private:
  std::jthread thread_;
};

}  // namespace stfs
