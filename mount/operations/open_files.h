// The contents behind the kernel's file handles. They are owned here, not by the handle, because
// a mount that ends abruptly releases none of them.
#pragma once

#include <map>
#include <mutex>

#include "content/content.h"

namespace stfs {

class OpenFiles {
 public:
  uint64_t add(ContentPtr content) {
    const std::lock_guard lock(mutex_);
    contents_.emplace(++last_handle_, std::move(content));
    return last_handle_;
  }

  ContentPtr find(uint64_t handle) const {
    const std::lock_guard lock(mutex_);
    return contents_.at(handle);
  }

  // Returns the content, so that it ends outside the lock: a report waits there for its threads.
  ContentPtr remove(uint64_t handle) {
    const std::lock_guard lock(mutex_);
    auto node = contents_.extract(handle);
    return node ? std::move(node.mapped()) : nullptr;
  }

  void clear() {
    const std::lock_guard lock(mutex_);
    contents_.clear();
  }

 private:
  mutable std::mutex mutex_;
  std::map<uint64_t, ContentPtr> contents_;
  uint64_t last_handle_ = 0;
};

}  // namespace stfs
