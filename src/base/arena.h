// Storage for many small things that die together. What it hands out never moves, even when the
// arena does.
#pragma once

#include <algorithm>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

namespace stfs {

template <class T>
class Arena {
 public:
  std::span<const T> keep(std::span<const T> items) {
    if (items.size() > free_.size()) grow(items.size());
    const std::span<T> kept = free_.first(items.size());
    free_ = free_.subspan(items.size());
    std::copy(items.begin(), items.end(), kept.begin());
    return kept;
  }

 private:
  void grow(size_t needed) {
    // Blocks start small, since a model may have thousands of files with an arena each.
    constexpr size_t smallest = 512;
    constexpr size_t largest = 16 * 1024;
    const size_t count = std::max(needed, std::min(smallest * (blocks_.size() + 1), largest));
    blocks_.push_back(std::make_unique_for_overwrite<T[]>(count));
    free_ = {blocks_.back().get(), count};
  }

  std::vector<std::unique_ptr<T[]>> blocks_;
  std::span<T> free_;
};

class TextArena {
 public:
  std::string_view keep(std::string_view text) { return {arena_.keep(text).data(), text.size()}; }

 private:
  Arena<char> arena_;
};

}  // namespace stfs
