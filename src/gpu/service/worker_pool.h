// The workers of a daemon: one for each GPU and user, started on first use and ended when idle.
// Each has a few lanes, so that a request on a slow source holds up no other.
#pragma once

#include <condition_variable>
#include <list>
#include <map>
#include <thread>

#include "gpu/service/lane.h"
#include "gpu/service/options.h"
#include "runtime/timer.h"

namespace stfs::gpu {

class WorkerPool {
 public:
  // This also caps a worker's pinned memory.
  static constexpr size_t most_lanes = 4;

  WorkerPool(const Options& options, std::vector<std::string> worker_command)
      : options_(options), worker_command_(std::move(worker_command)) {}

  // Waits for a lane, in order of arrival, and lends it to `use`. The wait can be cancelled.
  void with_lane(const Assignment& assignment, FunctionRef<void(Lane&)> use);

  // Fills in the output fields.
  void report(const Assignment& assignment, stfs_gpu_device& device);

  // Returns when the worker is gone. Fails with EBUSY if it has requests.
  void release(const Assignment& assignment);

  // Fails all current and later requests with ESHUTDOWN.
  void close();

 private:
  using Clock = std::chrono::steady_clock;
  using Key = std::pair<std::array<uint8_t, sizeof(stfs_gpu_uuid)>, uid_t>;
  // Ending a lane can mean waiting for its worker, so lanes are spliced out and destroyed
  // without the lock.
  using Lanes = std::list<Lane>;

  // One user's worker on one GPU, with its lanes and its queue.
  struct GpuState {
    std::weak_ptr<WorkerProcess> worker;
    DeviceFacts device{};
    Lanes idle;
    size_t busy = 0;
    std::list<std::thread::id> waiting;
    Clock::time_point last_used;

    size_t requests() const { return busy + waiting.size(); }
  };

  static Key key_of(const Assignment& assignment);
  GpuState& wait_for_turn(const Key& key);
  void take_lane(GpuState& state, const Assignment& assignment, Lanes& taken);
  void give_back(GpuState& state, Lanes& taken);
  void end_idle_workers() noexcept;

  const Options options_;
  const std::vector<std::string> worker_command_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::map<Key, GpuState> states_;  // An entry is never erased while it has requests.
  bool is_closed_ = false;
  Timer idle_timer_{[this] { end_idle_workers(); }};  // Armed while there is any worker.
};

}  // namespace stfs::gpu
