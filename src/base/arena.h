// Memory for many small things that are freed together. What it hands out never moves, even when
// the Arena itself does.
#pragma once

#include <algorithm>
#include <memory>
#include <memory_resource>
#include <span>
#include <string_view>

namespace stfs {

class Arena {
 public:
  Arena() = default;
  // Blocks grow by half each time, so a known total avoids wasting the end of the last block.
  explicit Arena(size_t total) : memory_(std::make_unique<Memory>(std::max<size_t>(total, 1))) {}

  template <class T>
  std::span<const T> keep(std::span<const T> items) {
    T* const kept = std::pmr::polymorphic_allocator<T>(memory_.get()).allocate(items.size());
    std::uninitialized_copy(items.begin(), items.end(), kept);
    return {kept, items.size()};
  }

  std::string_view keep(std::string_view text) { return {keep<char>(text).data(), text.size()}; }

 private:
  using Memory = std::pmr::monotonic_buffer_resource;
  std::unique_ptr<Memory> memory_ = std::make_unique<Memory>();
};

}  // namespace stfs
