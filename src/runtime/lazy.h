// A value that is made on first use, from any thread. If making it fails, the next use tries again.
// A wait for another thread that is making it can be cancelled.
#pragma once

#include <optional>

#include "base/scope_guard.h"
#include "runtime/cancellation.h"

namespace stfs {

template <class T>
class Lazy {
 public:
  explicit Lazy(std::function<T()> make) : make_(std::move(make)) {}

  const T& get() const {
    std::unique_lock lock(mutex_);
    if (is_being_made_) Cancellation::wait(settled_, lock, [&] { return !is_being_made_; });
    if (value_) return *value_;
    is_being_made_ = true;
    lock.unlock();
    const ScopeGuard settle([&] {
      lock.lock();
      is_being_made_ = false;
      settled_.notify_all();
    });
    return value_.emplace(make_());
  }

 private:
  std::function<T()> make_;
  mutable std::mutex mutex_;
  mutable std::condition_variable settled_;
  mutable bool is_being_made_ = false;
  mutable std::optional<T> value_;
};

}  // namespace stfs
