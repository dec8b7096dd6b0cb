#include "runtime/cache.h"

#include <algorithm>
#include <list>
#include <map>

#include "runtime/cancellation.h"
#include "runtime/process_wide.h"
#include "runtime/timer.h"

namespace stfs {

// Items are only ever destroyed after the lock is released, since an item may own others. So each
// call that drops some declares a list for them before it takes the lock.
struct CacheBase::Store {
  static Store& get() { return process_wide<Store>(); }

  using Clock = std::chrono::steady_clock;
  static constexpr std::chrono::milliseconds idle_time{1000};
  static constexpr std::chrono::milliseconds recently = idle_time / 4;
  static constexpr uint64_t bookkeeping = 256;

  struct KeyOrder {
    bool operator()(const CacheKey& a, const CacheKey& b) const {
      if (a.owner != b.owner) return std::less()(a.owner, b.owner);
      return std::tie(a.number, a.name) < std::tie(b.number, b.name);
    }
  };
  struct Entry;
  using Entries = std::list<Entry>;
  using Index = std::map<CacheKey, Entries::iterator, KeyOrder>;

  struct Entry {
    std::optional<Index::iterator> place;  // Nothing for a spare.
    Untyped item;                          // Null while it is in the making.
    uint64_t cost = 0;
    Clock::time_point last_used;

    // Holders get their pointer under the lock, so a free item stays free while the lock is held.
    bool is_free() const { return item.use_count() == 1; }
  };

  // The items of one Cache.
  struct Shelf {
    Index index;
    Entries by_age;  // Spares, and then the least recently used.
    uint64_t used = 0;
  };

  Untyped await(Shelf& shelf, const CacheKey& key, std::unique_lock<std::mutex>& lock) {
    auto found = shelf.index.end();
    const auto is_settled = [&] {
      found = shelf.index.find(key);
      return found == shelf.index.end() || found->second->item;
    };
    if (!is_settled()) Cancellation::wait(settled, lock, is_settled);
    return found == shelf.index.end() ? nullptr : use(shelf, found->second);
  }

  static const Untyped& use(Shelf& shelf, Entries::iterator entry) {
    entry->last_used = Clock::now();
    shelf.by_age.splice(shelf.by_age.end(), shelf.by_age, entry);
    return entry->item;
  }

  // Both allocations come before any change, so that running out of memory changes nothing.
  Entries::iterator add(Shelf& shelf, const CacheKey& key, uint64_t cost) {
    Entries fresh(1);
    const auto entry = fresh.begin();
    entry->place = shelf.index.emplace(key, entry).first;
    entry->cost = cost;
    shelf.by_age.splice(shelf.by_age.end(), fresh);
    shelf.used += cost;
    used += cost;
    return entry;
  }

  void drop(Shelf& shelf, Entries::iterator entry, Entries& dropped) {
    if (entry->place) shelf.index.erase(*entry->place);
    shelf.used -= entry->cost;
    used -= entry->cost;
    dropped.splice(dropped.end(), shelf.by_age, entry);
  }

  Untyped take_spare(Shelf& shelf, uint64_t bytes, Entries& dropped) {
    for (auto entry = shelf.by_age.begin(); entry != shelf.by_age.end() && !entry->place; ++entry) {
      if (!entry->is_free() || entry->cost < bytes + bookkeeping) continue;
      drop(shelf, entry, dropped);
      // Reading the count does not order the last holder's reads before our writes. Lowering it
      // does.
      Untyped spare = entry->item;
      entry->item.reset();
      return spare;
    }
    return nullptr;
  }

  static Entries::iterator first_to_go(Shelf& shelf, const void* owner, Need need) {
    const Clock::time_point protected_from = Clock::now() - recently;
    return std::ranges::find_if(shelf.by_age, [&](const Entry& entry) {
      return entry.is_free() &&
             (need == Need::now || !entry.place || entry.last_used < protected_from ||
              (*entry.place)->first.owner == owner);
    });
  }

  // `cache` is null for a reservation.
  bool make_room(const CacheBase* cache, const void* owner, uint64_t bytes, Need need,
                 Entries& dropped) {
    if (bytes > (cache != nullptr ? cache->share_ : memory_budget)) return false;
    for (Shelf* own = cache != nullptr ? &shelves[cache] : nullptr;
         own != nullptr && own->used + bytes > cache->share_;) {
      const auto victim = first_to_go(*own, owner, need);
      if (victim == own->by_age.end()) return false;
      drop(*own, victim, dropped);
    }
    while (used + bytes > memory_budget) {
      Shelf* oldest_shelf = nullptr;
      Entries::iterator oldest;
      for (auto& [kind, shelf] : shelves) {
        const auto victim = first_to_go(shelf, owner, need);
        if (victim == shelf.by_age.end()) continue;
        if (oldest_shelf == nullptr || victim->last_used < oldest->last_used)
          std::tie(oldest_shelf, oldest) = std::pair(&shelf, victim);
      }
      if (oldest_shelf == nullptr) return false;
      drop(*oldest_shelf, oldest, dropped);
    }
    return true;
  }

  void drop_idle_items() {
    Entries dropped;
    const std::lock_guard lock(mutex);
    const Clock::time_point due = Clock::now() - idle_time;
    bool are_some_left = false;
    for (auto& [cache, shelf] : shelves) {
      if (cache->expiry_ == Expiry::never) continue;
      for (auto next = shelf.by_age.begin(); next != shelf.by_age.end();) {
        const auto entry = next++;
        if (entry->is_free() && entry->last_used < due) drop(shelf, entry, dropped);
      }
      are_some_left |= !shelf.by_age.empty();
    }
    // If that fails, the next item that is made arms the timer.
    is_expiring = are_some_left && expiry.try_to_arm(recently);
  }

  void retire(const CacheBase& cache, const void* owner, uint64_t first, uint64_t last,
              bool keeps_spares) {
    Entries dropped;
    const std::lock_guard lock(mutex);
    const auto found = shelves.find(&cache);
    if (found == shelves.end()) return;
    Shelf& shelf = found->second;
    for (auto next = shelf.index.lower_bound({owner, first});
         next != shelf.index.end() && next->first.owner == owner && next->first.number <= last;) {
      const Entries::iterator entry = (next++)->second;
      if (!entry->item) continue;
      if (keeps_spares) {
        shelf.index.erase(*std::exchange(entry->place, std::nullopt));
        shelf.by_age.splice(shelf.by_age.begin(), shelf.by_age, entry);
      } else {
        drop(shelf, entry, dropped);
      }
    }
  }

  std::mutex mutex;
  std::condition_variable settled;
  std::map<const CacheBase*, Shelf> shelves;
  uint64_t used = 0;
  bool is_expiring = false;
  Timer expiry{[this] { drop_idle_items(); }};
};

std::optional<Reservation> Reservation::try_to_take(uint64_t bytes) {
  CacheBase::Store& store = CacheBase::Store::get();
  CacheBase::Store::Entries dropped;
  const std::lock_guard lock(store.mutex);
  if (!store.make_room(nullptr, nullptr, bytes, CacheBase::Need::ahead, dropped))
    return std::nullopt;
  store.used += bytes;
  return Reservation(bytes);
}

// The child of a fork starts with an empty budget, and may still end its parent's reservations.
Reservation::~Reservation() {
  if (bytes_ == 0) return;
  CacheBase::Store& store = CacheBase::Store::get();
  const std::lock_guard lock(store.mutex);
  store.used -= std::min(store.used, bytes_);
}

CacheBase::Untyped CacheBase::find(const CacheKey& key) const {
  Store& store = Store::get();
  std::unique_lock lock(store.mutex);
  return store.await(store.shelves[this], key, lock);
}

bool CacheBase::has(const CacheKey& key, bool counts_unfinished) const {
  const std::lock_guard lock(Store::get().mutex);
  const Store::Index& index = Store::get().shelves[this].index;
  const auto found = index.find(key);
  return found != index.end() && (counts_unfinished || found->second->item);
}

CacheBase::Untyped CacheBase::at_or_before(const CacheKey& key) const {
  const std::lock_guard lock(Store::get().mutex);
  Store::Shelf& shelf = Store::get().shelves[this];
  for (auto found = shelf.index.upper_bound(key);
       found != shelf.index.begin() && (--found)->first.owner == key.owner;) {
    if (found->second->item) return Store::use(shelf, found->second);
  }
  return nullptr;
}

std::optional<uint64_t> CacheBase::number_after(const CacheKey& key) const {
  const std::lock_guard lock(Store::get().mutex);
  const Store::Index& index = Store::get().shelves[this].index;
  const auto next = index.upper_bound(key);
  if (next == index.end() || next->first.owner != key.owner) return std::nullopt;
  return next->first.number;
}

CacheBase::Untyped CacheBase::make(const CacheKey& key, uint64_t bytes, Need need,
                                   FunctionRef<Untyped(Untyped)> maker) const {
  Store& store = Store::get();
  Store::Entries dropped;
  std::unique_lock lock(store.mutex);
  Store::Shelf& shelf = store.shelves[this];
  if (need == Need::ahead && shelf.index.contains(key)) return nullptr;
  if (Untyped item = store.await(shelf, key, lock)) return item;
  if (expiry_ == Expiry::when_idle && !store.is_expiring) {
    store.expiry.arm(Store::recently);
    store.is_expiring = true;
  }

  Untyped spare = need == Need::ahead ? store.take_spare(shelf, bytes, dropped) : nullptr;
  const uint64_t cost = spare ? dropped.back().cost : bytes + Store::bookkeeping + key.name.size();
  const bool has_room = store.make_room(this, key.owner, cost, need, dropped);
  if (!has_room && need == Need::ahead) return nullptr;
  const auto entry = store.add(shelf, key, has_room ? cost : 0);
  lock.unlock();
  dropped.clear();

  Untyped item;
  try {
    item = maker(std::move(spare));
  } catch (...) {
    lock.lock();
    store.drop(shelf, entry, dropped);
    store.settled.notify_all();
    throw;
  }
  lock.lock();
  entry->item = item;
  store.use(shelf, entry);
  if (!has_room) store.drop(shelf, entry, dropped);
  store.settled.notify_all();
  return item;
}

void CacheBase::recycle(const void* owner, uint64_t first, uint64_t last) const noexcept {
  Store::get().retire(*this, owner, first, last, true);
}

void CacheBase::forget(const void* owner) const noexcept {
  Store::get().retire(*this, owner, 0, UINT64_MAX, false);
}

}  // namespace stfs
