#include "mount/dispatch/workers.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/resource.h>

#include <algorithm>
#include <array>
#include <chrono>

#include "base/error.h"
#include "mount/log.h"
#include "runtime/thread_pool.h"

namespace stfs {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

// A reader that asks again at once, as a reader of many small files does, asks within this time.
// Spinning until then saves a wake-up. For any slower reader, the listener sleeps.
constexpr auto longest_spin = 40us;

constexpr size_t most_workers = 1024;
constexpr size_t most_for_slow_sources = 32;  // Each worker may come to hold a few MiB of buffers.

// Behind a request that is quicker than this, waiting costs less than waking another thread.
constexpr auto lengthy = 100us;

// After one tick without progress a resting worker helps, and after several, new workers start.
constexpr auto tick = 2ms;
constexpr unsigned ticks_until_stuck = 10;

long times_slept() {
  rusage usage{};
  getrusage(RUSAGE_THREAD, &usage);
  return usage.ru_nvcsw;
}

}  // namespace

Workers::Workers(RequestQueue& queue, std::function<void(int)> on_end)
    : queue_(queue),
      on_end_(std::move(on_end)),
      usual_count_(std::max<size_t>(useful_cores(), 2)),
      stopped_(eventfd(0, EFD_CLOEXEC)) {
  const int device = queue.descriptor();
  if (!stopped_ || fcntl(device, F_SETFL, fcntl(device, F_GETFL) | O_NONBLOCK) != 0)
    fail_errno("cannot listen to /dev/fuse");
  try {
    const std::lock_guard lock(mutex_);
    while (workers_.size() < usual_count_) add_worker();
    watchdog_ = std::thread(&Workers::watch, this);
  } catch (...) {
    stop();
    throw;
  }
}

void Workers::add_worker() {
  std::list<Worker> fresh(1);
  fresh.front().receiver = queue_.make_receiver();
  fresh.front().thread = std::thread(&Workers::work, this, std::ref(fresh.front()));
  workers_.splice(workers_.end(), fresh);
}

void Workers::grow_to(size_t count) noexcept {
  try {
    while (workers_.size() < count && !is_stopping_) add_worker();
  } catch (const std::exception& error) {
    log_error_once(message_of(error));
  }
}

void Workers::work(Worker& self) {
  for (Delay delay = Delay::none; !is_stopping_;) {
    const int size = self.receiver->receive();
    if (size > 0) {
      delay = serve(*self.receiver, delay);
    } else if (size != -EAGAIN && size != -EINTR && size != -ENOMEM) {
      on_end_(-size);
      break;
    } else {
      delay = Delay::none;
      if (!try_to_listen() && !rest()) break;
    }
  }
  self.receiver.reset();
  self.has_ended = true;
}

Workers::Delay Workers::serve(RequestQueue::Receiver& request, Delay last) {
  if (last != Delay::none || !is_watching_) get_help(last);
  const long sleeps_before = last != Delay::none ? times_slept() : 0;
  const Clock::time_point start = Clock::now();
  request.process();
  ++served_;

  const Clock::duration taken = Clock::now() - start;
  if (taken > tick && last != Delay::none && times_slept() > sleeps_before) return Delay::waiting;
  return taken > lengthy ? Delay::working : Delay::none;
}

// Threads beyond the usual count help only if the others are waiting, not working.
void Workers::get_help(Delay delay) {
  const std::lock_guard lock(mutex_);
  if (delay != Delay::none && !recruit() && delay == Delay::waiting) {
    grow_to(std::min(workers_.size() + 1, most_for_slow_sources));
  }
  if (!is_watching_.exchange(true)) wake_watchdog_.notify_one();
}

// Returns true once a request may have arrived, or false at once if another worker is listening.
bool Workers::try_to_listen() {
  if (is_listening_.exchange(true)) return false;
  std::array<pollfd, 2> events{{{queue_.descriptor(), POLLIN, 0}, {stopped_.get(), POLLIN, 0}}};
  const Clock::time_point deadline = Clock::now() + longest_spin;
  while (poll(events.data(), events.size(), is_busy_ && Clock::now() < deadline ? 0 : -1) == 0)
    continue;
  // On a single core, spinning would only keep the reader from asking.
  is_busy_ = Clock::now() < deadline && useful_cores() > 1;
  is_listening_ = false;
  return true;
}

// Sleeps until recruited. Returns false at once if enough workers rest, so that this worker ends.
bool Workers::rest() {
  std::unique_lock lock(mutex_);
  if (resting_ + 1 >= usual_count_) return false;
  ++resting_;
  wake_worker_.wait(lock, [&] { return recruited_ > 0 || is_stopping_; });
  if (recruited_ > 0) --recruited_;
  return true;
}

bool Workers::recruit() {
  if (resting_ == 0) return false;
  --resting_;
  ++recruited_;
  wake_worker_.notify_one();
  return true;
}

// The watchdog ticks only while requests arrive, so an idle daemon uses no CPU.
void Workers::watch() {
  std::unique_lock lock(mutex_);
  for (unsigned still_ticks = 0; !is_stopping_;) {
    wake_watchdog_.wait(lock, [&] { return is_watching_ || is_stopping_; });
    const uint64_t served_before = served_;
    if (wake_watchdog_.wait_for(lock, tick, [&] { return is_stopping_.load(); })) break;
    workers_.remove_if([](Worker& worker) {
      if (worker.has_ended) worker.thread.join();
      return !worker.thread.joinable();
    });
    still_ticks = served_ == served_before ? still_ticks + 1 : 0;
    if (still_ticks == 0) continue;

    // Cleared first: a worker that takes a request after the test below will then set it again.
    is_watching_ = false;
    if (is_listening_) {
      still_ticks = 0;
      continue;
    }
    is_watching_ = true;
    if (recruit() || still_ticks % ticks_until_stuck != 0) continue;
    grow_to(std::min(2 * workers_.size(), most_workers));
  }
}

void Workers::stop() {
  {
    const std::lock_guard lock(mutex_);
    is_stopping_ = true;
  }
  wake_watchdog_.notify_one();
  wake_worker_.notify_all();
  eventfd_write(stopped_.get(), 1);
  if (watchdog_.joinable()) watchdog_.join();
  for (Worker& worker : workers_) worker.thread.join();
  workers_.clear();
}

}  // namespace stfs
