// Cleaning up exactly once.
#pragma once

#include <utility>

namespace stfs {

// The base of a class whose destructor undoes something, and so must run only once.
struct Immovable {
  Immovable() = default;
  Immovable(const Immovable&) = delete;
  Immovable& operator=(const Immovable&) = delete;
};

// Runs an action when its scope ends, for cleanup that has no owning type of its own.
template <class Action>
class ScopeGuard : Immovable {
 public:
  explicit ScopeGuard(Action action) : action_(std::move(action)) {}
  ~ScopeGuard() { action_(); }

 private:
  Action action_;
};

}  // namespace stfs
