// The ioctls. A request that waits for a GPU does so in the blocking pool, so that it holds no FUSE
// worker and reads go on meanwhile. A signal to the caller interrupts the request.
#pragma once

#include <fuse_lowlevel.h>

#include <atomic>

#include "gpu/service/service.h"
#include "runtime/thread_pool.h"

namespace stfs {

// As its only argument, this makes mount.safetensors a GPU worker.
inline constexpr std::string_view gpu_worker_flag = "--gpu-worker";

class Ioctls {
 public:
  Ioctls(const Tree& tree, const gpu::Options& options);
  ~Ioctls() { stop(); }

  // Replies now or later, with at most `room` bytes.
  void handle(fuse_req_t request, const gpu::Caller& caller, Inode inode, unsigned command,
              Bytes input, size_t room) noexcept;

  // Stops all copies, and returns when every request has had its reply.
  void stop();

 private:
  static constexpr size_t most_queued = 64;

  void queue(fuse_req_t request, const gpu::Caller& caller, gpu::Request accepted, size_t room);
  gpu::Reply run(fuse_req_t request, const gpu::Caller& caller,
                 const gpu::Request& accepted) noexcept;

  gpu::Service service_;
  std::atomic<size_t> queued_ = 0;
  Jobs running_{ThreadPool::blocking, most_queued};
};

}  // namespace stfs
