// What gpu-check found, and how it is shown.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace stfs::gpu_check {

struct Trial {
  enum class Verdict { right, wrong, unavailable };

  std::string name;
  Verdict verdict;
  std::string detail;
};

struct Timing {
  std::string name;
  double gigabytes_per_second;
};

struct Findings {
  std::string device;
  std::string uuid;
  std::string driver;
  std::string why_not_mounted;  // Empty if the requests went through a real mount.
  std::vector<Trial> trials;
  uint64_t timed_bytes = 0;
  std::vector<Timing> timings;
  std::string obstacle;  // What kept the check from running, or from finishing.

  // 0: all was right. 1: something was wrong. 2: nothing was wrong, but not all could run.
  int status() const;
  std::string to_text() const;
  std::string to_json() const;
};

}  // namespace stfs::gpu_check
