// The handler of the ioctls, free of FUSE: bytes come in, and bytes go out.
//
// A copy to the GPU involves three processes. CUDA never runs in the daemon, because some of its
// errors last until a process ends, and a context holds hundreds of MiB.
//
//   caller                  daemon                                 worker
//   allocates GPU memory
//   ioctl(names, IPC  --->  `accept` checks all that needs no GPU
//         handles)          the WorkerPool lends a Lane     ---->  opens the handles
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

#include "gpu/service/request.h"
#include "gpu/service/worker_pool.h"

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

class Service {
 public:
  // `worker_command` makes this program call `run_worker`.
  Service(const Tree& tree, const Options& options, std::vector<std::string> worker_command)
      : tree_(tree),
        is_enabled_(options.is_enabled),
        workers_(options, std::move(worker_command)) {}

  // Checks the caller and the request. It never waits.
  Request accept(const Caller& caller, Inode inode, unsigned command, Bytes input) const;

  // Whether `run` may have to wait for a worker.
  static bool may_wait(const Request& request);

  Reply run(const Caller& caller, const Request& request) noexcept;

  // Makes every `run` return soon.
  void close() { workers_.close(); }

 private:
  stfs_head copy(const Caller& caller, const CopyRequest& request);
  stfs_gpu_device control(const Caller& caller, stfs_gpu_device device);

  const Tree& tree_;
  const bool is_enabled_;
  WorkerPool workers_;
};

}  // namespace stfs::gpu
