// Results that are computed once and kept within a bound; the least recently used go first.
#pragma once

#include <condition_variable>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "base/function_ref.h"
#include "base/parallel.h"

namespace stfs {

template <class T>
class Memo {
 public:
  explicit Memo(size_t budget_in_bytes) : budget_(budget_in_bytes) {}

  // Waits if another thread is computing this key, and takes over if that one fails or is stopped.
  std::shared_ptr<const T> get(const std::string& key, const std::stop_token& stop,
                               FunctionRef<T()> compute) {
    std::unique_lock lock(mutex_);
    settled_.wait(lock, stop, [&] {
      const auto found = entries_.find(key);
      return found == entries_.end() || found->second.value;
    });
    check_stop(stop);
    const auto [entry, is_new] = entries_.try_emplace(key);
    if (!is_new) {
      by_age_.splice(by_age_.end(), by_age_, entry->second.age);
      return entry->second.value;
    }

    std::shared_ptr<const T> value;
    try {
      lock.unlock();
      value = std::make_shared<const T>(compute());
      lock.lock();
      entry->second = {value, by_age_.insert(by_age_.end(), &entry->first)};
    } catch (...) {
      if (!lock) lock.lock();
      entries_.erase(entry);
      settled_.notify_all();
      throw;
    }
    used_ += cost(key, *value);
    while (used_ > budget_) drop_oldest();
    settled_.notify_all();
    return value;
  }

 private:
  using Ages = std::list<const std::string*>;
  struct Entry {
    std::shared_ptr<const T> value;  // Null while it is being computed.
    Ages::iterator age;
  };

  static size_t cost(const std::string& key, const T& value) {
    constexpr size_t bookkeeping = 192;
    size_t bytes = bookkeeping + key.size() + sizeof value;
    if constexpr (std::is_same_v<T, std::string>) bytes += value.size();
    return bytes;
  }

  void drop_oldest() {
    const auto oldest = entries_.find(*by_age_.front());
    used_ -= cost(oldest->first, *oldest->second.value);
    by_age_.pop_front();
    entries_.erase(oldest);
  }

  const size_t budget_;
  std::mutex mutex_;
  std::condition_variable_any settled_;
  std::map<std::string, Entry> entries_;
  Ages by_age_;
  size_t used_ = 0;
};

}  // namespace stfs
