#include "mount/workers.h"

#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>

#include "base/error.h"
#include "base/parallel.h"
#include "mount/log.h"

namespace stfs {
namespace {

using namespace std::chrono_literals;

constexpr size_t most_workers = 1024;
constexpr auto watch_interval = 20ms;

// It interrupts a worker's wait for a request, and does nothing else.
constexpr int wake_signal = SIGUSR1;

void install_wake_handler() {
  struct sigaction action {};
  action.sa_handler = [](int) {};
  sigaction(wake_signal, &action, nullptr);
  sigset_t only;
  sigemptyset(&only);
  sigaddset(&only, wake_signal);
  pthread_sigmask(SIG_UNBLOCK, &only, nullptr);
}

}  // namespace

Workers::Workers(fuse_session* session)
    : session_(session), usual_count_(std::max<size_t>(useful_cores(), 2)) {
  install_wake_handler();
  try {
    while (workers_.size() < usual_count_) add_worker();
    watchdog_ = std::thread(&Workers::watch, this);
  } catch (...) {
    stop();
    throw;
  }
}

void Workers::add_worker() {
  std::list<Worker> fresh(1);
  fresh.front().thread = std::thread(&Workers::work, this, std::ref(fresh.front()));
  workers_.splice(workers_.end(), fresh);
}

void Workers::join_ended() {
  workers_.remove_if([](Worker& worker) {
    if (!worker.has_ended) return false;
    worker.thread.join();
    return true;
  });
}

void Workers::work(Worker& self) {
  fuse_buf request{};
  for (bool is_needed = true; is_needed && !is_stopping_;) {
    ++waiting_;
    const int size = fuse_session_receive_buf(session_, &request);
    --waiting_;
    if (size == -EINTR || size == -ENOMEM) continue;
    if (size <= 0) {
      kill(getpid(), SIGTERM);
      break;
    }
    if (!is_watching_ && !is_watching_.exchange(true)) {
      const std::lock_guard lock(mutex_);
      wake_watchdog_.notify_one();
    }
    fuse_session_process_buf(session_, &request);
    ++served_;
    is_needed = waiting_ < usual_count_;
  }
  std::free(request.mem);
  self.has_ended = true;
}

// It ticks only while requests arrive, so an idle daemon uses no CPU.
void Workers::watch() {
  std::unique_lock lock(mutex_);
  while (!is_stopping_) {
    wake_watchdog_.wait(lock, [&] { return is_watching_ || is_stopping_; });
    const uint64_t served_before = served_;
    if (wake_watchdog_.wait_for(lock, watch_interval, [&] { return is_stopping_.load(); })) break;
    join_ended();
    if (served_ != served_before) continue;

    // Cleared first: a worker that takes a request after the test below will then set it again.
    is_watching_ = false;
    if (waiting_ > 0) continue;
    is_watching_ = true;
    try {
      const size_t wanted = std::min(2 * workers_.size(), most_workers);
      while (workers_.size() < wanted) add_worker();
    } catch (const std::exception& error) {
      log_error_once(message_of(error));
    }
  }
}

void Workers::stop() {
  {
    const std::lock_guard lock(mutex_);
    is_stopping_ = true;
    wake_watchdog_.notify_one();
  }
  if (watchdog_.joinable()) watchdog_.join();

  // Again and again, since a signal is lost if it arrives just before the wait begins.
  for (join_ended(); !workers_.empty(); join_ended()) {
    for (Worker& worker : workers_) pthread_kill(worker.thread.native_handle(), wake_signal);
    std::this_thread::sleep_for(100us);
  }
}

}  // namespace stfs
