// The `gpu-check` command: it writes a checkpoint, serves it, copies it to a GPU in every way, and
// shows what it found.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "client/model_access.h"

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

struct Settings {
  int device = 0;
  uint64_t mebibytes = 512;  // Of the largest tensor, which is also the one that is timed.
  bool may_mount = true;
};

// If the check fails, `findings` keeps what was found until then.
void run_check(const Settings& settings, Findings& findings);

// The flags that make this program play the other processes, where there is no mount.
inline constexpr const char* relay_flag = "--relay";
inline constexpr const char* worker_flag = "--worker";

// In relay.cpp: a model whose ioctls go to another process, and that process, which returns when
// its socket closes.
std::unique_ptr<client::ModelAccess> open_relayed(const std::string& source);
int run_relay(const std::string& source);

struct Arguments {
  Settings settings;
  bool json = false;
  bool is_worker = false;
  std::string relayed_source;
};

// Returns the exit status.
int run(const Arguments& arguments);

}  // namespace stfs::gpu_check
