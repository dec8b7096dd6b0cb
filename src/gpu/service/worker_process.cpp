#include "gpu/service/worker_process.h"

#include <sys/wait.h>

#include <csignal>
#include <system_error>

namespace stfs::gpu {
namespace {

using namespace std::chrono_literals;

// A worker that ends by itself gives an errno as its status.
Failure death_with(int status) {
  return {error_worker_died,
          "the GPU worker died: " + (WIFSIGNALED(status)
                                         ? std::string(strsignal(WTERMSIG(status)))
                                         : std::generic_category().message(WEXITSTATUS(status)))};
}

}  // namespace

WorkerProcess::WorkerProcess(const std::vector<std::string>& command,
                             const Assignment& assignment) {
  const Descriptor other_end = control_.connect();
  control_.set_timeout(2s);
  control_.send(assignment);
  const ChildProcess::Inherited socket{other_end.get(), control_descriptor};
  child_.emplace(own_program, command, std::span(&socket, 1));
}

WorkerProcess::~WorkerProcess() {
  control_.stop_sending();
  try {
    char nothing = 0;
    control_.receive(nothing);
  } catch (const std::exception&) {
    // The worker is stuck, and about to be killed.
  }
}

void WorkerProcess::add_lane(int socket, int ring) const {
  control_.send(NewLane{}, std::array{socket, ring});
}

Failure WorkerProcess::abandon(const std::optional<Failure>& cause) {
  const std::lock_guard lock(mutex_);
  const int status = child_->end(SIGKILL);
  if (!cause_) cause_ = cause ? *cause : death_with(status);
  return *cause_;
}

}  // namespace stfs::gpu
