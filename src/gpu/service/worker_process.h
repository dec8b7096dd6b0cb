// The daemon's hold on one worker. Its lanes own it together. Safe from any thread.
#pragma once

#include <mutex>
#include <optional>

#include "base/child_process.h"
#include "gpu/failure.h"
#include "gpu/worker/channel.h"
#include "gpu/worker/protocol.h"

namespace stfs::gpu {

class WorkerProcess {
 public:
  // `command` makes this program call `run_worker`.
  WorkerProcess(const std::vector<std::string>& command, const Assignment& assignment);
  ~WorkerProcess();  // Gives it a moment to end by itself.

  // Until a request meets it, the daemon hears of a worker's death only by asking this.
  bool is_running() const { return !control_.is_readable(); }

  void add_lane(int socket, int ring) const;

  // Kills it, and returns once it can write no more. The result is the first cause that was ever
  // given, since every later one is only its effect. Without a cause, it died by itself.
  Failure abandon(const std::optional<Failure>& cause);

 private:
  Channel control_;
  std::optional<ChildProcess> child_;
  std::mutex mutex_;
  std::optional<Failure> cause_;
};

}  // namespace stfs::gpu
