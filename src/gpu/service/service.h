// The handler of the ioctls, free of FUSE: bytes come in, and bytes go out.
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

  Reply run(const Caller& caller, const Request& request, const std::stop_token& stop) noexcept;

  // Makes every `run` return soon.
  void close() { workers_.close(); }

 private:
  stfs_head copy(const Caller& caller, const CopyRequest& request, const std::stop_token& stop);
  stfs_gpu_device control(const Caller& caller, stfs_gpu_device device,
                          const std::stop_token& stop);

  const Tree& tree_;
  const bool is_enabled_;
  WorkerPool workers_;
};

}  // namespace stfs::gpu
