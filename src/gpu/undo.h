// Takes a step back at the end of a scope, for what has no owning type of its own.
#pragma once

#include <utility>

namespace stfs::gpu {

template <class Action>
class Undo {
 public:
  explicit Undo(Action action) : action_(std::move(action)) {}
  Undo(const Undo&) = delete;
  Undo& operator=(const Undo&) = delete;
  ~Undo() { action_(); }

 private:
  Action action_;
};

}  // namespace stfs::gpu
