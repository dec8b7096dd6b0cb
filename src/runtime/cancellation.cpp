#include "runtime/cancellation.h"

#include <thread>
#include <utility>

#include "base/error.h"

namespace stfs {
namespace {

constexpr std::chrono::milliseconds polling_period(20);

thread_local const Cancellation* innermost = nullptr;

}  // namespace

Cancellation::Cancellation(std::function<bool()> test)
    : test_(std::move(test)), outer_(innermost), previous_(std::exchange(innermost, this)) {}

Cancellation::Cancellation(const Cancellation* inherited)
    : previous_(std::exchange(innermost, inherited)) {}

Cancellation::~Cancellation() {
  innermost = previous_;
}

const Cancellation* Cancellation::current() {
  return innermost;
}

bool Cancellation::is_requested() {
  for (const Cancellation* each = innermost; each != nullptr; each = each->outer_) {
    if (each->test_()) return true;
  }
  return false;
}

void Cancellation::check() {
  if (is_requested()) fail(EINTR, "interrupted");
}

void Cancellation::sleep(std::chrono::milliseconds time) {
  for (; time.count() > 0; time -= polling_period) {
    std::this_thread::sleep_for(std::min(time, polling_period));
    check();
  }
}

void Cancellation::wait(std::condition_variable& changed, std::unique_lock<std::mutex>& lock,
                        FunctionRef<bool()> is_ready) {
  // A deadline, so that frequent notifications for other waiters do not put the test off.
  while (!changed.wait_until(lock, std::chrono::steady_clock::now() + polling_period, is_ready)) {
    lock.unlock();
    const ScopeGuard lock_again([&] { lock.lock(); });
    check();
  }
}

}  // namespace stfs
