// What reading pickles may cost. Compression and shared references let a few bytes ask for any
// amount of work, so each step is paid for, in the bytes of memory that it could take.
//
// A file earns credit by its size, and what torch writes stays within that. An odd file draws the
// rest from a reserve. A model has one reserve, so that many small shards cannot each use it up.
#pragma once

#include <atomic>
#include <mutex>

#include "io/source.h"

namespace stfs {

// Bytes that many threads draw on.
class Pool {
 public:
  explicit Pool(uint64_t bytes) : left_(bytes) {}

  // Takes up to `bytes`, and returns how many it took.
  uint64_t take(uint64_t bytes);
  void give_back(uint64_t bytes) { left_ += bytes; }

 private:
  std::atomic<uint64_t> left_;
};

// One for each model that is loaded.
struct Reserve {
  Pool general{128 * MiB};
  Pool strings{256 * MiB};  // Enough for one pickle at its limit, however well it compresses.
  Pool metadata{32 * MiB};

  // Shards load side by side, but costly shards take turns, so that their memory does not add up.
  std::mutex costly_turn;
  std::string refusal;  // Set during a turn. The files that wait for a turn give up at once.
};

// One for each file.
class Budget {
 public:
  // `stored_size` is at least the bytes that the pickles take in the file, compressed if they are.
  Budget(const Source& source, uint64_t stored_size, Reserve& reserve);
  // For a file that is nothing but a pickle, of a size that the caller has checked.
  Budget(const Source& source, Reserve& reserve);

  // These fail with EFBIG when the budget runs out.
  void spend(uint64_t bytes) {
    if (bytes > left_) draw(bytes, reserve_.general);
    left_ -= bytes;
  }
  void spend_on_string(uint64_t bytes) {
    if (bytes > left_) draw(bytes, reserve_.strings);
    left_ -= bytes;
  }

  // Adds credit for naming tensors, once `pickle_size` bytes have been read: two bytes of a pickle
  // can give a tensor another name.
  void extend_for_names(uint64_t pickle_size);

  Reserve& reserve() const { return reserve_; }

 private:
  void draw(uint64_t needed, Pool& pool);
  [[noreturn]] void refuse();

  const Source& source_;
  const uint64_t stored_size_;
  Reserve& reserve_;
  uint64_t credit_;     // Earned, and not yet drawn.
  uint64_t drawn_ = 0;  // From the credit and the reserve.
  uint64_t left_ = 0;   // Of what was drawn.
  std::unique_lock<std::mutex> turn_;
};

}  // namespace stfs
