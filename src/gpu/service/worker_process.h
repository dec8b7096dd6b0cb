// The daemon's handle on one worker process, shared by that worker's lanes. Safe from any thread.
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

  // Until a request fails, the daemon hears of a worker's death only by asking this.
  bool is_running() const { return !control_.is_readable(); }

  void add_lane(int socket, int ring) const;

  // Kills the worker, and returns once it can no longer write to the GPU. Every lane gets the first
  // `cause` that any lane gave, since later failures follow from it. Pass none if the worker died.
  Failure abandon(const std::optional<Failure>& cause);

 private:
  Channel control_;
  std::optional<ChildProcess> child_;
  std::mutex mutex_;
  std::optional<Failure> cause_;
};

}  // namespace stfs::gpu
