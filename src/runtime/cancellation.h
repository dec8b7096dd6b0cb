// The one way to stop work. Whoever starts work gives a test of whether it is no longer wanted,
// and long loops and waits run that test, however deep they are. No call in between takes a
// parameter for it.
//
//     const Cancellation cancellation([&] { return has_reader_died(); });
//     content.read(offset, out);  // Fails with EINTR soon after the reader's death.
//
// The helpers of `parallel_for` inherit the caller's tests. Waits poll, since the kernel tells
// nobody when a reader's pending signals change.
#pragma once

#include <chrono>
#include <condition_variable>
#include <functional>
#include <mutex>

#include "base/function_ref.h"
#include "base/scope_guard.h"

namespace stfs {

class Cancellation : Immovable {
 public:
  // While this lives, this thread's work is cancelled if `test` or an outer test says so. Helper
  // threads call `test` too.
  explicit Cancellation(std::function<bool()> test);
  // While this lives, `inherited` stands in for this thread's tests. With null, nothing cancels.
  explicit Cancellation(const Cancellation* inherited);
  ~Cancellation();

  static const Cancellation* current();
  static bool is_requested();

  // Each of these fails with EINTR once the work is cancelled.
  static void check();
  static void sleep(std::chrono::milliseconds time);
  // Returns or fails with `lock` held.
  static void wait(std::condition_variable& changed, std::unique_lock<std::mutex>& lock,
                   FunctionRef<bool()> is_ready);

 private:
  std::function<bool()> test_;
  const Cancellation* outer_ = nullptr;
  const Cancellation* previous_;
};

}  // namespace stfs
