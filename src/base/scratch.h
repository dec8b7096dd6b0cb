// A working buffer on loan from the calling thread, so that no read pays for fresh pages.
#pragma once

#include "base/bytes.h"
#include "base/scope_guard.h"

namespace stfs {

class Scratch : Immovable {
 public:
  // Uninitialised, and aligned to a cache line.
  explicit Scratch(size_t size);
  ~Scratch();

  std::byte* data() const { return bytes_.data(); }
  MutableBytes bytes() const { return bytes_; }

  template <class T>
  std::span<T> as() const {
    return {reinterpret_cast<T*>(bytes_.data()), bytes_.size() / sizeof(T)};
  }

 private:
  MutableBytes bytes_;
};

}  // namespace stfs
