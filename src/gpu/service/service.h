// The handler of the ioctls, free of FUSE: bytes come in, and bytes go out.
//
// A copy to the GPU involves three processes. CUDA never runs in the daemon, because some of its
// errors last until a process ends, and a context holds hundreds of MiB.
//
//   caller                  daemon                                 worker
//   allocates GPU memory
//   ioctl(names, IPC  --->  `accept` checks all that needs no GPU
//         handles)          the Service lends a Lane        ---->  opens the handles
//                           `pump` reads the files into     ---->  copies each slot to the GPU,
//                           the slots of the Ring           <----  and hands it back
//   returns           <---  replies                         <----  closes the handles
//
// The Ring is memory that the daemon and the worker share, and that the worker has pinned, so the
// next slots are filled while the last are on the bus. A Lane is one ring, one socket
// (worker/protocol.h) and one stream. There is a worker for each GPU and calling user, and it runs
// as that user.
//
// The reply comes only once the worker has stopped writing: it has said so, or it has been killed.
// After a signal the reply says how much is done, and the same struct resumes from there.
#pragma once

#include <condition_variable>
#include <list>
#include <map>
#include <thread>

#include "gpu/service/lane.h"
#include "gpu/service/options.h"
#include "gpu/service/request.h"
#include "runtime/timer.h"

namespace stfs::gpu {

struct Caller {
  uid_t uid;
  gid_t gid;
  bool is_owner_or_root;
};

// What goes back over the start of the caller's struct. It holds no byte that was not set.
class Reply {
 public:
  template <class Struct>
  explicit Reply(const Struct& answer) : answer_(answer) {}

  stfs_head head() const { return load<stfs_head>(bytes().data()); }
  Bytes bytes() const {
    return std::visit([](const auto& held) { return Bytes(std::as_bytes(std::span(&held, 1))); },
                      answer_);
  }

 private:
  std::variant<stfs_head, stfs_info, stfs_gpu_device> answer_;
};

// Its workers are started on first use, and ended when idle. Each has a few lanes, so that a
// request on a slow source holds up no other.
class Service {
 public:
  // `worker_command` makes this program call `run_worker`.
  Service(const Tree& tree, const Options& options, std::vector<std::string> worker_command)
      : tree_(tree), options_(options), worker_command_(std::move(worker_command)) {}

  // Checks the caller and the request. It never waits.
  Request accept(const Caller& caller, Inode inode, unsigned command, Bytes input) const;

  // Whether `run` may have to wait for a worker.
  static bool may_wait(const Request& request);

  Reply run(const Caller& caller, const Request& request) noexcept;

  // Makes every current and later `run` fail with ESHUTDOWN.
  void close();

 private:
  static constexpr size_t most_lanes = 4;  // This also caps a worker's pinned memory.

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

  stfs_head copy(const Caller& caller, const CopyRequest& request);
  stfs_gpu_device control(const Caller& caller, stfs_gpu_device device);
  void with_lane(const Assignment& assignment, FunctionRef<void(Lane&)> use);
  static Key key_of(const Assignment& assignment);
  GpuState& wait_for_turn(const Key& key);
  void take_lane(GpuState& state, const Assignment& assignment, Lanes& taken);
  void give_back(GpuState& state, Lanes& taken);
  void end_idle_workers() noexcept;

  const Tree& tree_;
  const Options options_;
  const std::vector<std::string> worker_command_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::map<Key, GpuState> states_;  // An entry is never erased while it has requests.
  bool is_closed_ = false;
  Timer idle_timer_{[this] { end_idle_workers(); }};  // Armed while there is any worker.
};

}  // namespace stfs::gpu
