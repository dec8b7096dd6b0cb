#include "view/band_store.h"

#include <sys/mman.h>

#include <algorithm>
#include <list>
#include <thread>

#include "base/parallel.h"

namespace stfs {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr auto idle_time = 1000ms;

class Store {
 public:
  BandPtr find(const void* owner, uint64_t number, size_t size_to_add) {
    const std::lock_guard lock(mutex_);
    auto slot = std::ranges::find_if(
        slots_, [&](const Slot& s) { return s.owner == owner && s.number == number; });
    if (slot == slots_.end() && size_to_add > 0) slot = claim(owner, number, size_to_add);
    if (slot == slots_.end()) return nullptr;
    slot->last_used = Clock::now();
    return slot->buffer;
  }

  void forget(const void* owner) {
    const std::lock_guard lock(mutex_);
    for (Slot& slot : slots_) {
      if (slot.owner == owner) slot.owner = nullptr;
    }
  }

 private:
  struct Slot {
    BandPtr buffer;
    const void* owner = nullptr;  // Null once the owner has gone, so that the next can reuse it.
    uint64_t number = 0;
    Clock::time_point last_used;

    // Holders get their pointer under the store's lock, so none can appear meanwhile.
    bool is_free() const { return buffer.use_count() == 1; }
  };
  using Slots = std::list<Slot>;

  // Fresh pages cost more than filling them does, so a reader takes over the band that it left
  // behind. It keeps the last one, since requests arrive a little out of order.
  Slots::iterator claim(const void* owner, uint64_t number, size_t size) {
    auto slot = std::ranges::find_if(slots_, [&](const Slot& s) {
      const bool is_spent = s.owner == nullptr || (s.owner == owner && s.number + 2 == number);
      return is_spent && s.is_free() && s.buffer->bytes().size() >= size;
    });
    if (slot == slots_.end()) {
      if (!make_room(owner, size)) return slots_.end();
      start_reaper();
      slot = slots_.insert(slots_.end(), {std::make_shared<BandBuffer>(size)});
    }
    const std::lock_guard lock(slot->buffer->filling);
    slot->buffer->is_filled = false;
    slot->owner = owner;
    slot->number = number;
    return slot;
  }

  // Frees the bands that were used longest ago. Another reader's current one stays: were they to
  // take each other's, every request would make a whole band.
  bool make_room(const void* owner, size_t size) {
    const auto recently = Clock::now() - idle_time / 4;
    slots_.sort([](const Slot& a, const Slot& b) { return a.last_used < b.last_used; });
    uint64_t total = size;
    for (const Slot& slot : slots_) total += slot.buffer->bytes().size();
    slots_.remove_if([&](const Slot& slot) {
      const bool may_go = slot.owner == nullptr || slot.owner == owner || slot.last_used < recently;
      const bool must_go = total > band_store_size && may_go && slot.is_free();
      if (must_go) total -= slot.buffer->bytes().size();
      return must_go;
    });
    return total <= band_store_size;
  }

  // It runs only while there are bands, so an idle process never wakes.
  void start_reaper() {
    if (is_reaping_) return;
    reaper_ = std::jthread([this](const std::stop_token& stop) {
      while (sleep_unless_stopped(idle_time / 4, stop)) {
        const std::lock_guard lock(mutex_);
        const Clock::time_point due = Clock::now() - idle_time;
        slots_.remove_if([&](const Slot& slot) { return slot.is_free() && slot.last_used < due; });
        is_reaping_ = !slots_.empty();
        if (!is_reaping_) return;
      }
    });
    is_reaping_ = true;
  }

  std::mutex mutex_;
  Slots slots_;
  bool is_reaping_ = false;
  std::jthread reaper_;
};

// Making it allocates nothing, so a destructor may be the first to ask.
Store& store() {
  static Store shared;
  return shared;
}

}  // namespace

// Not from malloc, which might keep the memory. A transposition writes to many pages at once, which
// huge ones spare the TLB.
BandBuffer::BandBuffer(size_t size) {
  void* address = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (address == MAP_FAILED) throw std::bad_alloc();
  madvise(address, size, MADV_HUGEPAGE);
  bytes_ = {static_cast<std::byte*>(address), size};
}

BandBuffer::~BandBuffer() {
  munmap(bytes_.data(), bytes_.size());
}

BandPtr find_band(const void* owner, uint64_t number) {
  return store().find(owner, number, 0);
}

BandPtr find_or_add_band(const void* owner, uint64_t number, size_t size) {
  return store().find(owner, number, size);
}

void forget_bands(const void* owner) {
  store().forget(owner);
}

}  // namespace stfs
