#include "mount/serve.h"

#include <poll.h>

#include <csignal>

#include "base/error.h"
#include "mount/dispatch/workers.h"
#include "mount/heap.h"
#include "mount/log.h"
#include "mount/operations/filesystem.h"
#include "mount/session.h"

namespace stfs {
namespace {

using namespace std::chrono_literals;

// Blocked before any thread starts, so that only `sigwait` ever sees them.
sigset_t block_ending_signals() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
    struct sigaction inherited {};
    sigaction(number, nullptr, &inherited);
    // Under nohup, a closing terminal is to end nothing.
    if (number != SIGHUP || inherited.sa_handler != SIG_IGN) sigaddset(&signals, number);
  }
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  return signals;
}

// The kernel queues INIT as it mounts, and sends nothing else until that is answered.
void answer_init(const Session& session, const Filesystem& filesystem) {
  pollfd device{fuse_session_fd(session.get()), POLLIN, 0};
  fuse_buf request{};
  if (poll(&device, 1, 10'000) > 0 && fuse_session_receive_buf(session.get(), &request) > 0) {
    fuse_session_process_buf(session.get(), &request);
  }
  std::free(request.mem);
  if (!filesystem.saw_init) fail(EIO, "the kernel did not set the mount up; try -o debug");
}

}  // namespace

void serve(const Tree& tree, const Options& options, Mountpoint& mountpoint,
           const std::function<void()>& on_ready) {
  const sigset_t ending = block_ending_signals();
  std::signal(SIGPIPE, SIG_IGN);
  Filesystem filesystem{tree, decide_access(options, tree.catalog().is_public), options.direct_io,
                        Ioctls(tree, options.gpu)};
  Session session(filesystem, options, mountpoint);
  answer_init(session, filesystem);
  Workers workers(session.get(), filesystem.band_reads);
  session.settle();
  on_ready();
  release_freed_memory();

  int received = 0;
  sigwait(&ending, &received);

  // A thread that is stuck on a stalled source must not keep the mount alive.
  const std::jthread last_resort([&](const std::stop_token& stop) {
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any().wait_for(lock, stop, 3s, [] { return false; });
    if (stop.stop_requested()) return;
    log_warning("unmounting with requests still stuck");
    session.unmount();
    mountpoint.remove();
    _exit(EXIT_SUCCESS);
  });
  workers.stop();
  filesystem.stop_background_work();
}

}  // namespace stfs
