// Runs an action when its scope ends, for cleanup that has no owning type of its own.
#pragma once

#include <utility>

namespace stfs {

template <class Action>
class ScopeGuard {
 public:
  explicit ScopeGuard(Action action) : action_(std::move(action)) {}
  ScopeGuard(const ScopeGuard&) = delete;
  ScopeGuard& operator=(const ScopeGuard&) = delete;
  ~ScopeGuard() { action_(); }

 private:
  Action action_;
};

}  // namespace stfs
