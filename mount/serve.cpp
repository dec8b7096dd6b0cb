#include "mount/serve.h"

#include <poll.h>

#include <csignal>

#include "base/error.h"
#include "base/scope_guard.h"
#include "mount/daemon.h"
#include "mount/dispatch/fuse_queue.h"
#include "mount/dispatch/workers.h"
#include "mount/heap.h"
#include "mount/log.h"
#include "mount/operations/filesystem.h"
#include "mount/session.h"
#include "runtime/timer.h"

namespace stfs {
namespace {

using namespace std::chrono_literals;

// These signals are blocked before the workers start, as in the pools, so that only `sigwait`
// ever sees them.
sigset_t block_ending_signals() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
    struct sigaction inherited {};
    sigaction(number, nullptr, &inherited);
    // Under nohup, closing the terminal must not end the mount.
    if (number != SIGHUP || inherited.sa_handler != SIG_IGN) sigaddset(&signals, number);
  }
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  return signals;
}

// The kernel queues INIT as it mounts, and sends nothing else until that is answered.
void answer_init(RequestQueue& queue, const Filesystem& filesystem) {
  pollfd device{queue.descriptor(), POLLIN, 0};
  const std::unique_ptr<RequestQueue::Receiver> receiver = queue.make_receiver();
  if (poll(&device, 1, 10'000) > 0 && receiver->receive() > 0) receiver->process();
  if (!filesystem.saw_init) fail(EIO, "the kernel did not set the mount up; try -o debug");
}

// Runs `stop`. A thread that is stuck on a stalled source must not keep the mount alive, so after
// three seconds this unmounts regardless, and ends the process with `status`.
void stop_in_time(FunctionRef<void()> stop, Session& session, Mountpoint& mountpoint, int status) {
  Timer deadline([&] {
    log_warning("unmounting with requests still stuck");
    session.unmount();
    mountpoint.remove();
    _exit(status);
  });
  try {
    deadline.arm(3s);
  } catch (const std::exception&) {
    // Stopping without a deadline is better than not stopping.
  }
  stop();
}

}  // namespace

void serve(const Tree& tree, const Options& options, Mountpoint& mountpoint,
           const std::function<void()>& on_ready) {
  const sigset_t ending = block_ending_signals();
  std::signal(SIGPIPE, SIG_IGN);
  Filesystem filesystem{tree, decide_access(options, tree.catalog().is_public()), options.cache,
                        Ioctls(tree, options.gpu)};
  Session session(filesystem, options, mountpoint);
  FuseQueue queue(session.get());
  answer_init(queue, filesystem);

  // However this function ends, all that could still reply stops before the session is freed.
  int status = status_mount_failure;
  std::atomic<int> device_error = 0;
  std::optional<Workers> workers;
  const ScopeGuard stop_replying([&] {
    const auto stop = [&] {
      workers.reset();
      filesystem.stop_background_work();
    };
    stop_in_time(stop, session, mountpoint, status);
  });
  workers.emplace(queue, [&](int error) {
    if (error != 0) device_error = error;
    kill(getpid(), SIGTERM);
  });
  session.wait_until_answering();
  on_ready();
  release_freed_memory();

  int received = 0;
  sigwait(&ending, &received);
  if (const int error = device_error; error != 0) {
    errno = error;
    fail_errno("{} is unmounted, since /dev/fuse cannot be read", mountpoint.path());
  }
  status = EXIT_SUCCESS;
}

}  // namespace stfs
