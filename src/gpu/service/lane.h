// The daemon's side of a GPU worker: the process, and the lanes to it.
#pragma once

#include <memory>
#include <mutex>
#include <optional>

#include "base/child_process.h"
#include "gpu/failure.h"
#include "gpu/pump.h"
#include "gpu/service/request.h"
#include "gpu/worker/protocol.h"

namespace stfs::gpu {

// The daemon's handle on one worker process, shared by that worker's lanes. Safe from any thread.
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

// A drain whose copies a worker makes. However a call ends, the worker has stopped writing by then:
// it has said so, or it is dead.
class Lane final : private Drain {
 public:
  // Waits until the worker has a context, and has pinned the ring.
  Lane(std::shared_ptr<WorkerProcess> worker, std::chrono::seconds timeout);

  const WorkerProcess& worker() const { return *worker_; }
  const DeviceFacts& device() const { return device_; }

  // Returns the new `done`, which is less than the total only if the copy is cancelled.
  uint64_t copy(const CopyRequest& request);

 private:
  void send(size_t slot, std::span<const Piece> pieces) override;
  size_t take_back() override;

  Answer open(const CopyRequest& request);
  void close();

  template <class Talk>
  void talk(const Talk& talk);
  void tell(const Order& order);
  Answer listen();
  void expect(const Answer& answer, Answer::Kind kind);

  std::shared_ptr<WorkerProcess> worker_;  // First, so that it ends after the channel has closed.
  std::chrono::seconds timeout_;
  Ring ring_{Ring::usual_slot_count()};
  Channel channel_;
  DeviceFacts device_{};
};

}  // namespace stfs::gpu
