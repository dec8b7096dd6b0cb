#include "mount/serve.h"

#include <malloc.h>

#include <csignal>

#include "base/error.h"
#include "mount/filesystem.h"
#include "mount/log.h"
#include "mount/session.h"
#include "mount/workers.h"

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

// What parsing used goes back to the system, and so will every large buffer from now on.
void release_memory() {
  mallopt(M_MMAP_THRESHOLD, 128 * KiB);
  mallopt(M_TRIM_THRESHOLD, 128 * KiB);
  malloc_trim(0);
}

void wait_for_init(const Filesystem& filesystem, const sigset_t& ending) {
  constexpr timespec pause{0, 50'000};
  while (!filesystem.saw_init) {
    if (sigtimedwait(&ending, nullptr, &pause) > 0) {
      fail(EINTR, "the mount ended before the kernel had set it up");
    }
  }
}

}  // namespace

void serve(const Tree& tree, const MountOptions& options, Mountpoint& mountpoint,
           const std::function<void()>& on_ready) {
  const sigset_t ending = block_ending_signals();
  std::signal(SIGPIPE, SIG_IGN);
  Filesystem filesystem{tree, decide_access(options, tree.catalog().checkpoint().is_public),
                        options.direct_io, Ioctls(tree, options.gpu)};
  mountpoint.create();
  Session session(filesystem, options, mountpoint);
  Workers workers(session.get(), filesystem.band_reads);
  wait_for_init(filesystem, ending);
  session.settle();
  on_ready();
  release_memory();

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
