#include "base/hash_index.h"

#include <sys/auxv.h>
#include <xxhash.h>

#include "base/reserve.h"

namespace stfs {

uint64_t stable_hash(std::string_view text, uint64_t seed) {
  return XXH3_64bits_withSeed(text.data(), text.size(), seed);
}

uint64_t random_hash(std::string_view text, uint64_t salt) {
  static const uint64_t seed = XXH3_64bits(reinterpret_cast<const void*>(getauxval(AT_RANDOM)), 16);
  return stable_hash(text, seed + salt * 0x9E3779B97F4A7C15);
}

HashIndex::HashIndex(size_t expected) {
  size_t slots = 16;
  while (is_crowded(expected, slots)) slots *= 2;
  reserve_in_huge_pages(slots_, slots);
  slots_.resize(slots);
}

void HashIndex::grow() {
  std::vector<Slot> old(slots_.size() * 2);
  old.swap(slots_);
  for (const Slot& slot : old) {
    if (slot.position != vacant) slots_[probe(slot.hash, [](uint32_t) { return false; })] = slot;
  }
}

}  // namespace stfs
