// The memory that bands (bands.h) are kept in: one store for the whole process.
#pragma once

#include <memory>
#include <mutex>

#include "base/bytes.h"

namespace stfs {

inline constexpr uint64_t band_store_size = 256 * MiB;

class BandBuffer {
 public:
  explicit BandBuffer(size_t size);
  BandBuffer(const BandBuffer&) = delete;
  BandBuffer& operator=(const BandBuffer&) = delete;
  ~BandBuffer();

  MutableBytes bytes() const { return bytes_; }

  std::mutex filling;
  bool is_filled = false;  // Guarded by `filling`.

 private:
  MutableBytes bytes_;
};

// While anyone holds one of these, its buffer is neither reused nor freed.
using BandPtr = std::shared_ptr<BandBuffer>;

// A band is known by its owner and its number. Every call is safe from any thread. A buffer that
// nobody has used for a second goes back to the system.

// Null if the store does not have it.
BandPtr find_band(const void* owner, uint64_t number);

// Like `find_band`, but adds an unfilled buffer of at least `size` bytes. Null if there is no room.
BandPtr find_or_add_band(const void* owner, uint64_t number, size_t size);

void forget_bands(const void* owner);

}  // namespace stfs
