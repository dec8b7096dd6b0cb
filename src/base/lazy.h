// A value that is made on first use, from any thread. If making it fails, the next use tries again.
#pragma once

#include <functional>
#include <mutex>
#include <optional>

namespace stfs {

template <class T>
class Lazy {
 public:
  explicit Lazy(std::function<T()> make) : make_(std::move(make)) {}

  const T& get() const {
    const std::lock_guard lock(mutex_);
    if (!value_) value_.emplace(make_());
    return *value_;
  }

 private:
  std::function<T()> make_;
  mutable std::mutex mutex_;
  mutable std::optional<T> value_;
};

}  // namespace stfs
