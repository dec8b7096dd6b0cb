// Finds items by key when the items live elsewhere, in an array: it stores only their positions,
// at 8 bytes a slot.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

namespace stfs {

// The same in every run.
uint64_t stable_hash(std::string_view text, uint64_t seed);

// Seeded anew in each process, so that no file can be built to collide.
uint64_t random_hash(std::string_view text, uint64_t salt = 0);

class HashIndex {
 public:
  explicit HashIndex(size_t expected = 0);

  // The position with this hash for which `matches(position)` holds.
  template <class Matches>
  std::optional<uint32_t> find(uint64_t hash, Matches matches) const {
    const Slot& slot = slots_[probe(static_cast<uint32_t>(hash), matches)];
    return slot.position == vacant ? std::nullopt : std::optional(slot.position);
  }

  // Adds `position`, or returns the matching position that is there already.
  template <class Matches>
  std::optional<uint32_t> insert(uint64_t hash, uint32_t position, Matches matches) {
    if (is_crowded(count_ + 1, slots_.size())) grow();
    Slot& slot = slots_[probe(static_cast<uint32_t>(hash), matches)];
    if (slot.position != vacant) return slot.position;
    slot = {static_cast<uint32_t>(hash), position};
    ++count_;
    return std::nullopt;
  }

  // In a large table every probe misses the processor's cache, unless `prefetch` is called this
  // many probes ahead.
  static constexpr size_t lookahead = 16;
  void prefetch(uint64_t hash) const {
    __builtin_prefetch(&slots_[static_cast<uint32_t>(hash) & (slots_.size() - 1)]);
  }

 private:
  static constexpr uint32_t vacant = UINT32_MAX;
  struct Slot {
    uint32_t hash = 0;
    uint32_t position = vacant;
  };

  static bool is_crowded(size_t count, size_t slots) { return count * 4 > slots * 3; }
  void grow();

  template <class Matches>
  size_t probe(uint32_t hash, Matches matches) const {
    const size_t mask = slots_.size() - 1;
    for (size_t i = hash & mask;; i = (i + 1) & mask) {
      const Slot& slot = slots_[i];
      if (slot.position == vacant || (slot.hash == hash && matches(slot.position))) return i;
    }
  }

  std::vector<Slot> slots_;
  size_t count_ = 0;
};

}  // namespace stfs
