// All that the process keeps or makes ahead, within one budget.
//
// A `Cache` is a constant that names one kind of item and its share of the budget. The shares add
// up to more than the budget, since few kinds are in use at once. The items of all kinds lie in one
// store, where an item is made once however many threads want it, and a wait can be cancelled.
//
//     constexpr Cache<std::string> digests(8 * MiB);
//     const auto digest = digests.get({this, 0, name}, 64, [&] { return hash_of(name); });
//
// Room is made by dropping the items that were used longest ago, and that nobody holds. An item
// that is needed now is made even if there is no room, and is then not kept. An item that is only
// wanted ahead is not made without room, and never displaces what another owner has just used:
// readers who took each other's items would make a whole item for every request.
//
// Every call is safe from any thread.
#pragma once

#include <sys/mman.h>

#include <memory>
#include <new>
#include <optional>
#include <string>
#include <utility>

#include "base/bytes.h"
#include "base/function_ref.h"
#include "base/scope_guard.h"

namespace stfs {

// A large buffer that goes back to the system when it ends. malloc might keep it.
class Pages : Immovable {
 public:
  // With a file, they are its first bytes.
  explicit Pages(size_t size, int file = -1) {
    const int kind = file < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED;
    void* address = mmap(nullptr, size, PROT_READ | PROT_WRITE, kind, file, 0);
    if (address == MAP_FAILED) throw std::bad_alloc();
    bytes_ = {static_cast<std::byte*>(address), size};
  }
  ~Pages() { munmap(bytes_.data(), bytes_.size()); }

  MutableBytes bytes() const { return bytes_; }

 private:
  MutableBytes bytes_;
};

inline constexpr uint64_t memory_budget = 256 * MiB;

// A part of the budget, for memory that is on its way into a cache.
class Reservation {
 public:
  // Nothing if there is no room for something that is only made ahead.
  static std::optional<Reservation> try_to_take(uint64_t bytes);

  Reservation(Reservation&& other) noexcept : bytes_(std::exchange(other.bytes_, 0)) {}
  Reservation& operator=(Reservation&& other) noexcept {
    std::swap(bytes_, other.bytes_);
    return *this;
  }
  ~Reservation();

 private:
  explicit Reservation(uint64_t bytes) : bytes_(bytes) {}

  uint64_t bytes_;
};

struct CacheKey {
  const void* owner;  // It must call `forget` before its address is reused.
  uint64_t number = 0;
  std::string name;
};

// The part of a Cache that does not depend on its items' type.
class CacheBase {
 public:
  enum class Expiry : uint8_t { never, when_idle };  // Idle means unused for a second.

  constexpr explicit CacheBase(uint64_t share, Expiry expiry = Expiry::never)
      : share_(share), expiry_(expiry) {}

  // The lowest of the owner's numbers that is above the key's.
  std::optional<uint64_t> number_after(const CacheKey& key) const;

  // Fresh pages cost more than filling them does. So the owner's items with these numbers
  // become spares, which `make_ahead` reuses.
  void recycle(const void* owner, uint64_t first = 0, uint64_t last = UINT64_MAX) const noexcept;
  // The owner must have no item that is still being made.
  void forget(const void* owner) const noexcept;

 protected:
  using Untyped = std::shared_ptr<void>;
  enum class Need : uint8_t { now, ahead };

  Untyped find(const CacheKey& key) const;
  Untyped at_or_before(const CacheKey& key) const;
  Untyped make(const CacheKey& key, uint64_t bytes, Need need,
               FunctionRef<Untyped(Untyped spare)> maker) const;
  bool has(const CacheKey& key, bool counts_unfinished) const;

 private:
  friend class Reservation;
  struct Store;

  uint64_t share_;
  Expiry expiry_;
};

template <class T>
class Cache : public CacheBase {
 public:
  using Item = std::shared_ptr<T>;
  using CacheBase::CacheBase;

  // Null if it is not there. It waits for an item that is in the making.
  Item find(const CacheKey& key) const { return typed(CacheBase::find(key)); }

  // These do not wait.
  bool is_made(const CacheKey& key) const { return has(key, false); }
  bool is_begun(const CacheKey& key) const { return has(key, true); }
  // The owner's finished item with the highest number that is at most the key's, or null.
  Item at_or_before(const CacheKey& key) const { return typed(CacheBase::at_or_before(key)); }

  // The item, which costs `bytes`. If another thread is making it, this waits, and takes over if
  // that thread fails.
  Item get(const CacheKey& key, uint64_t bytes, FunctionRef<Item()> maker) const {
    return typed(make(key, bytes, Need::now, [&](const Untyped&) { return untyped(maker()); }));
  }

  // Makes the item if it is not begun and there is room. `maker` is given a spare of at least that
  // size to fill, or null. Returns the item if this call made it.
  Item make_ahead(const CacheKey& key, uint64_t bytes, FunctionRef<Item(Item spare)> maker) const {
    return typed(make(key, bytes, Need::ahead,
                      [&](Untyped spare) { return untyped(maker(typed(std::move(spare)))); }));
  }

 private:
  static Item typed(Untyped item) { return std::static_pointer_cast<T>(std::move(item)); }
  static Untyped untyped(Item item) {
    return std::const_pointer_cast<std::remove_const_t<T>>(std::move(item));
  }
};

}  // namespace stfs
