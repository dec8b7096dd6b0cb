// Reads a range of a storage from front to back, in pieces of any size. It fetches little at first
// and after each jump, because what follows a header is tensor data that nobody asked for.
#pragma once

#include <string>

#include "io/source.h"

namespace stfs {

class Cursor {
 public:
  // The range lies inside the storage.
  Cursor(const Storage& storage, uint64_t begin, uint64_t end)
      : storage_(storage), position_(begin), end_(end) {}

  const Storage& storage() const { return storage_; }
  uint64_t position() const { return position_; }
  uint64_t remaining() const { return end_ - position_; }

  // The next bytes, which last until the next call. Throws Damage if there are too few.
  std::string_view take(uint64_t count) {
    if (count > ahead_.size()) refill(count);
    const std::string_view taken = ahead_.substr(0, count);
    ahead_.remove_prefix(count);
    position_ += count;
    return taken;
  }

  template <class T>
  T take() {
    return load<T>(take(sizeof(T)).data());
  }

  // Like `take`, for a piece that is too large to pass through the buffer.
  std::string take_copy(uint64_t count);

  void skip(uint64_t count);

 private:
  static constexpr uint64_t first_fetch = 1 * KiB;
  static constexpr uint64_t largest_fetch = 256 * KiB;

  void require(uint64_t count) const;
  void refill(uint64_t count);

  const Storage& storage_;
  uint64_t position_;
  uint64_t end_;
  uint64_t next_fetch_ = first_fetch;
  std::string buffer_;
  std::string_view ahead_;  // The part of the buffer from the position on.
};

}  // namespace stfs
