// A large buffer that goes back to the system when it ends. malloc might keep it.
#pragma once

#include <sys/mman.h>

#include <new>

#include "base/bytes.h"

namespace stfs {

class Pages {
 public:
  explicit Pages(size_t size) {
    void* address = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (address == MAP_FAILED) throw std::bad_alloc();
    bytes_ = {static_cast<std::byte*>(address), size};
  }
  Pages(const Pages&) = delete;
  Pages& operator=(const Pages&) = delete;
  ~Pages() { munmap(bytes_.data(), bytes_.size()); }

  MutableBytes bytes() const { return bytes_; }

 private:
  MutableBytes bytes_;
};

}  // namespace stfs
