#include "mount/dispatch/listener.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/eventfd.h>

#include <array>
#include <chrono>

#include "base/error.h"
#include "runtime/parallel.h"

namespace stfs {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

// A reader that asks again at once, as a reader of many small files does, asks within this time.
// Spinning until then saves a wake-up. For any slower reader, the listener sleeps.
constexpr auto longest_spin = 40us;

}  // namespace

Listener::Listener(int device) : device_(device), stopped_(eventfd(0, EFD_CLOEXEC)) {
  if (!stopped_ || fcntl(device, F_SETFL, fcntl(device, F_GETFL) | O_NONBLOCK) != 0) {
    fail_errno("cannot listen to /dev/fuse");
  }
}

bool Listener::poll_for(int milliseconds) const {
  std::array<pollfd, 2> events{{{device_, POLLIN, 0}, {stopped_.get(), POLLIN, 0}}};
  return poll(events.data(), events.size(), milliseconds) != 0;
}

bool Listener::try_listen() {
  if (is_listening_.exchange(true)) return false;
  const Clock::time_point deadline = Clock::now() + longest_spin;
  while (!poll_for(is_busy_ && Clock::now() < deadline ? 0 : -1)) continue;
  // On a single core, spinning would only keep the reader from asking.
  is_busy_ = Clock::now() < deadline && useful_cores() > 1;
  is_listening_ = false;
  return true;
}

void Listener::stop() {
  eventfd_write(stopped_.get(), 1);
}

}  // namespace stfs
