#include "gpu/worker/worker.h"

#include <grp.h>
#include <pwd.h>
#include <sys/prctl.h>

#include <csignal>
#include <cstdlib>
#include <thread>
#include <vector>

#include "gpu/failure.h"

namespace stfs::gpu {
namespace {

// The driver shares memory between the processes of one user. Acting as the caller also means
// that root's mount opens no handle for them that they could not open themselves.
void become(uid_t uid, gid_t gid) {
  if (geteuid() != 0 || uid == 0) return;
  const passwd* user = getpwuid(uid);
  if ((user != nullptr ? initgroups(user->pw_name, gid) : setgroups(0, nullptr)) != 0 ||
      setgid(gid) != 0 || setuid(uid) != 0) {
    fail_errno("the GPU worker cannot act as user {}", uid);
  }
}

void run_lane(const stfs_gpu_uuid& gpu, Descriptor socket, Descriptor memory) noexcept {
  const Channel channel(std::move(socket));
  try {
    try {
      serve_lane(gpu, channel, Ring(std::move(memory)));
    } catch (const std::exception& error) {
      channel.send(Answer{.kind = Answer::Kind::failed, .failure = failure_head(error)});
      // The socket stays open, so that the daemon reads the failure before it sees the end.
      for (Order ignored; channel.receive(ignored);) continue;
    }
  } catch (const std::exception&) {
    // The daemon is gone, so there is nobody to tell.
  }
}

// This thread never calls the driver, so it sees the daemon go even if all others are stuck there.
void accept_lanes(const Channel& control, std::vector<std::jthread>& lanes) {
  Assignment assignment{};
  if (!control.receive(assignment)) return;
  become(assignment.uid, assignment.gid);
  std::array<Descriptor, 2> descriptors;
  for (NewLane lane; control.receive(lane, descriptors);) {
    lanes.emplace_back(run_lane, assignment.gpu, std::move(descriptors[0]),
                       std::move(descriptors[1]));
  }
}

}  // namespace

int run_worker() {
  prctl(PR_SET_NAME, "stfs-gpu-worker");
  // A terminal sends these to the daemon too, which ends its workers when their requests allow.
  std::signal(SIGINT, SIG_IGN);
  std::signal(SIGHUP, SIG_IGN);

  // Never closed: the daemon takes a closed control socket to mean that this process has ended.
  const Channel control((Descriptor(dup(control_descriptor))));
  std::vector<std::jthread> lanes;
  int status = EXIT_SUCCESS;
  try {
    accept_lanes(control, lanes);
  } catch (const std::exception& error) {
    status = code_of(error);
  }
  constexpr unsigned seconds_to_clean_up = 2;
  alarm(seconds_to_clean_up);
  return status;
}

}  // namespace stfs::gpu
