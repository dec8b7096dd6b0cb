// A line on a terminal that shows how far long work has come. The line is erased when the work
// ends, and is never written to a file or a pipe.
#pragma once

#include <atomic>
#include <chrono>
#include <mutex>
#include <string>

#include "base/scope_guard.h"

namespace stfs {

// "[=====     ]  50%  1.0 GiB of 2.0 GiB  3.2 GiB/s  0:01 left", in at most `width` columns.
std::string progress_line(uint64_t done, uint64_t total, double seconds, size_t width);

class ProgressBar : Immovable {
 public:
  // `fd` is borrowed.
  ProgressBar(int fd, uint64_t total_bytes);
  ~ProgressBar();

  void expect(uint64_t bytes);   // Corrects the total to this much more than is done.
  void advance(uint64_t bytes);  // From any thread.

 private:
  using Clock = std::chrono::steady_clock;

  void show(const std::string& line);

  const int fd_;
  const bool is_terminal_;
  std::atomic<uint64_t> total_;
  const Clock::time_point start_ = Clock::now();
  std::atomic<uint64_t> done_ = 0;
  std::mutex mutex_;
  Clock::time_point last_drawn_ = start_;
  size_t shown_width_ = 0;
};

}  // namespace stfs
