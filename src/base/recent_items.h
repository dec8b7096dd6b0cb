// A fixed number of numbered items from any number of owners; the least recently used go first.
// Every call is safe from any thread.
#pragma once

#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <mutex>

namespace stfs {

template <class T>
class RecentItems {
 public:
  using Item = std::shared_ptr<const T>;

  explicit RecentItems(size_t capacity) : capacity_(capacity) {}

  // The owner's item with the highest number that is at most `number`, or null.
  Item at_or_before(const void* owner, uint64_t number) {
    const std::lock_guard lock(mutex_);
    auto found = by_key_.upper_bound(key_of(owner, number));
    if (found == by_key_.begin() || (--found)->first < key_of(owner, 0)) return nullptr;
    by_age_.splice(by_age_.end(), by_age_, found->second);
    return found->second->item;
  }

  void add(const void* owner, uint64_t number, Item item) {
    // Both allocations come before any change, so that running out of memory leaves no half.
    Entries added{{key_of(owner, number), std::move(item)}};
    const std::lock_guard lock(mutex_);
    if (!by_key_.emplace(added.front().key, added.begin()).second) return;
    by_age_.splice(by_age_.end(), added);
    if (by_age_.size() > capacity_) {
      by_key_.erase(by_age_.front().key);
      by_age_.pop_front();
    }
  }

  void forget(const void* owner) {
    const std::lock_guard lock(mutex_);
    const auto end = by_key_.upper_bound(key_of(owner, UINT64_MAX));
    for (auto next = by_key_.lower_bound(key_of(owner, 0)); next != end;) {
      by_age_.erase(next->second);
      next = by_key_.erase(next);
    }
  }

 private:
  using Key = std::pair<uintptr_t, uint64_t>;
  struct Entry {
    Key key;
    Item item;
  };
  using Entries = std::list<Entry>;

  static Key key_of(const void* owner, uint64_t number) {
    return {reinterpret_cast<uintptr_t>(owner), number};
  }

  const size_t capacity_;
  std::mutex mutex_;
  Entries by_age_;
  std::map<Key, typename Entries::iterator> by_key_;
};

}  // namespace stfs
