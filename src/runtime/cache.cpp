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
class CacheBase::Store {
 public:
  static Store& get() { return process_wide<Store>(); }

  uint64_t used() {
    const std::lock_guard lock(mutex_);
    return used_;
  }

  bool reserve(uint64_t bytes) {
    Entries dropped;
    const std::lock_guard lock(mutex_);
    if (!make_room(nullptr, nullptr, bytes, Need::ahead, dropped)) return false;
    used_ += bytes;
    return true;
  }

  // The child of a fork starts with an empty budget, and may still end its parent's reservations.
  void release(uint64_t bytes) {
    const std::lock_guard lock(mutex_);
    used_ -= std::min(used_, bytes);
  }

  Untyped find(const CacheBase& cache, const CacheKey& key) {
    std::unique_lock lock(mutex_);
    return await(shelves_[&cache], key, lock);
  }

  bool has(const CacheBase& cache, const CacheKey& key, bool counts_unfinished) {
    const std::lock_guard lock(mutex_);
    const Index& index = shelves_[&cache].index;
    const auto found = index.find(key);
    return found != index.end() && (counts_unfinished || found->second->item);
  }

  Untyped at_or_before(const CacheBase& cache, const CacheKey& key) {
    const std::lock_guard lock(mutex_);
    Shelf& shelf = shelves_[&cache];
    for (auto found = shelf.index.upper_bound(key);
         found != shelf.index.begin() && (--found)->first.owner == key.owner;) {
      if (found->second->item) return use(shelf, found->second);
    }
    return nullptr;
  }

  std::optional<uint64_t> number_after(const CacheBase& cache, const CacheKey& key) {
    const std::lock_guard lock(mutex_);
    const Index& index = shelves_[&cache].index;
    const auto next = index.upper_bound(key);
    if (next == index.end() || next->first.owner != key.owner) return std::nullopt;
    return next->first.number;
  }

  Untyped make(const CacheBase& cache, const CacheKey& key, uint64_t bytes, Need need,
               FunctionRef<Untyped(Untyped)> maker) {
    Entries dropped;
    std::unique_lock lock(mutex_);
    Shelf& shelf = shelves_[&cache];
    if (need == Need::ahead && shelf.index.contains(key)) return nullptr;
    if (Untyped item = await(shelf, key, lock)) return item;
    if (cache.expiry_ == Expiry::when_idle && !is_expiring_) {
      expiry_.arm(recently);
      is_expiring_ = true;
    }

    Untyped spare = need == Need::ahead ? take_spare(shelf, bytes, dropped) : nullptr;
    const uint64_t cost = spare ? dropped.back().cost : bytes + bookkeeping + key.name.size();
    const bool has_room = make_room(&cache, key.owner, cost, need, dropped);
    if (!has_room && need == Need::ahead) return nullptr;
    const Entries::iterator entry = add(shelf, key, has_room ? cost : 0);
    lock.unlock();
    dropped.clear();

    Untyped item;
    try {
      item = maker(std::move(spare));
    } catch (...) {
      lock.lock();
      drop(shelf, entry, dropped);
      settled_.notify_all();
      throw;
    }
    lock.lock();
    entry->item = item;
    use(shelf, entry);
    if (!has_room) drop(shelf, entry, dropped);
    settled_.notify_all();
    return item;
  }

  void retire(const CacheBase& cache, const void* owner, uint64_t first, uint64_t last,
              bool keeps_spares) {
    Entries dropped;
    const std::lock_guard lock(mutex_);
    const auto found = shelves_.find(&cache);
    if (found == shelves_.end()) return;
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

 private:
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
    if (!is_settled()) Cancellation::wait(settled_, lock, is_settled);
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
    used_ += cost;
    return entry;
  }

  void drop(Shelf& shelf, Entries::iterator entry, Entries& dropped) {
    if (entry->place) shelf.index.erase(*entry->place);
    shelf.used -= entry->cost;
    used_ -= entry->cost;
    dropped.splice(dropped.end(), shelf.by_age, entry);
  }

  Untyped take_spare(Shelf& shelf, uint64_t bytes, Entries& dropped) {
    for (auto entry = shelf.by_age.begin(); entry != shelf.by_age.end() && !entry->place; ++entry) {
      if (!entry->is_free() || entry->cost < bytes + bookkeeping) continue;
      drop(shelf, entry, dropped);
      return std::exchange(entry->item, nullptr);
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
    for (Shelf* own = cache != nullptr ? &shelves_[cache] : nullptr;
         own != nullptr && own->used + bytes > cache->share_;) {
      const auto victim = first_to_go(*own, owner, need);
      if (victim == own->by_age.end()) return false;
      drop(*own, victim, dropped);
    }
    while (used_ + bytes > memory_budget) {
      Shelf* oldest_shelf = nullptr;
      Entries::iterator oldest;
      for (auto& [kind, shelf] : shelves_) {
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
    const std::lock_guard lock(mutex_);
    const Clock::time_point due = Clock::now() - idle_time;
    bool are_some_left = false;
    for (auto& [cache, shelf] : shelves_) {
      if (cache->expiry_ == Expiry::never) continue;
      for (auto next = shelf.by_age.begin(); next != shelf.by_age.end();) {
        const auto entry = next++;
        if (entry->is_free() && entry->last_used < due) drop(shelf, entry, dropped);
      }
      are_some_left |= !shelf.by_age.empty();
    }
    is_expiring_ = false;
    try {
      if (are_some_left) expiry_.arm(recently);
      is_expiring_ = are_some_left;
    } catch (const std::exception&) {
      // The next item that is made arms the timer.
    }
  }

  std::mutex mutex_;
  std::condition_variable settled_;
  std::map<const CacheBase*, Shelf> shelves_;
  uint64_t used_ = 0;
  bool is_expiring_ = false;
  Timer expiry_{[this] { drop_idle_items(); }};
};

uint64_t budget_in_use() {
  return CacheBase::Store::get().used();
}

std::optional<Reservation> Reservation::try_to_take(uint64_t bytes) {
  if (!CacheBase::Store::get().reserve(bytes)) return std::nullopt;
  return Reservation(bytes);
}

Reservation::~Reservation() {
  if (bytes_ > 0) CacheBase::Store::get().release(bytes_);
}

std::optional<uint64_t> CacheBase::number_after(const CacheKey& key) const {
  return Store::get().number_after(*this, key);
}

void CacheBase::recycle(const void* owner, uint64_t first, uint64_t last) const noexcept {
  Store::get().retire(*this, owner, first, last, true);
}

void CacheBase::forget(const void* owner) const noexcept {
  Store::get().retire(*this, owner, 0, UINT64_MAX, false);
}

CacheBase::Untyped CacheBase::find(const CacheKey& key) const {
  return Store::get().find(*this, key);
}

CacheBase::Untyped CacheBase::at_or_before(const CacheKey& key) const {
  return Store::get().at_or_before(*this, key);
}

CacheBase::Untyped CacheBase::make(const CacheKey& key, uint64_t bytes, Need need,
                                   FunctionRef<Untyped(Untyped)> maker) const {
  return Store::get().make(*this, key, bytes, need, maker);
}

bool CacheBase::has(const CacheKey& key, bool counts_unfinished) const {
  return Store::get().has(*this, key, counts_unfinished);
}

}  // namespace stfs
