#include "runtime/cache.h"

#include <latch>
#include <thread>

#include "runtime/cancellation.h"
#include "support/failure.h"

namespace stfs {
namespace {

constexpr Cache<int> small_cache(25'000);
constexpr Cache<int> large_cache(memory_budget);
constexpr Cache<int> other_large_cache(memory_budget);
constexpr Cache<int> expiring_cache(MiB, CacheBase::Expiry::when_idle);

class CacheTest : public testing::Test {
 protected:
  ~CacheTest() override {
    for (const Cache<int>* cache : {&small_cache, &large_cache, &other_large_cache})
      for (const void* owner : {a, b}) cache->forget(owner);
  }

  static std::shared_ptr<int> one() { return std::make_shared<int>(1); }
  static std::shared_ptr<int> needed(const Cache<int>& cache, const CacheKey& key, uint64_t bytes) {
    return cache.get(key, bytes, [] { return one(); });
  }
  static std::shared_ptr<int> ahead(const Cache<int>& cache, const CacheKey& key, uint64_t bytes) {
    return cache.make_ahead(key, bytes, [](auto spare) { return spare ? spare : one(); });
  }

  const void* const a = &a;
  const void* const b = &b;
};

TEST_F(CacheTest, MakesOnceAndDropsTheLeastRecentlyUsed) {
  std::string made;
  for (const char name : std::string_view("abaacab")) {
    small_cache.get({a, 0, {name}}, 10'000, [&] {
      made += name;
      return one();
    });
  }
  EXPECT_EQ(made, "abcb");
}

TEST_F(CacheTest, FindsNeighboursOfOneOwnerOnly) {
  const auto five = needed(small_cache, {a, 5}, 1);
  needed(small_cache, {b, 7}, 1);
  EXPECT_EQ(small_cache.at_or_before({a, 9}), five);
  EXPECT_EQ(small_cache.at_or_before({b, 6}), nullptr);
  EXPECT_EQ(small_cache.number_after({a, 0}), 5);
  EXPECT_EQ(small_cache.number_after({a, 5}), std::nullopt);
}

TEST_F(CacheTest, AWaiterCanBeCancelledOrTakeOver) {
  std::latch started(1), may_fail(1);
  const std::jthread first([&] {
    const auto fail_later = [&]() -> std::shared_ptr<int> {
      started.count_down();
      may_fail.wait();
      fail(EIO, "gone");
    };
    EXPECT_TRUE(test::fails_with(EIO, {}, [&] { small_cache.get({a}, 1, fail_later); }));
  });
  started.wait();
  EXPECT_EQ(ahead(small_cache, {a}, 1), nullptr);
  {
    const Cancellation cancelled([] { return true; });
    EXPECT_TRUE(test::fails_with(EINTR, {}, [&] { needed(small_cache, {a}, 1); }));
  }
  may_fail.count_down();
  EXPECT_EQ(*needed(small_cache, {a}, 1), 1);
}

TEST_F(CacheTest, AllKindsAndReservationsShareOneBudget) {
  constexpr uint64_t over_half = memory_budget / 2 + 1;
  auto held = needed(large_cache, {a}, over_half);
  EXPECT_FALSE(Reservation::try_to_take(over_half));
  EXPECT_FALSE(ahead(other_large_cache, {a}, over_half));
  EXPECT_TRUE(needed(other_large_cache, {b}, over_half));
  EXPECT_FALSE(other_large_cache.is_made({b}));

  held.reset();
  needed(other_large_cache, {b}, over_half);
  EXPECT_TRUE(other_large_cache.is_made({b}) && !large_cache.is_made({a}));
  held = needed(other_large_cache, {b}, over_half);
  EXPECT_FALSE(Reservation::try_to_take(over_half));
  held.reset();
  other_large_cache.forget(b);
  const std::optional<Reservation> reservation = Reservation::try_to_take(over_half);
  EXPECT_TRUE(reservation && !ahead(large_cache, {a}, over_half));
}

TEST_F(CacheTest, ASpareIsReusedOnceNobodyHoldsIt) {
  auto held = ahead(small_cache, {a, 1}, 100);
  *held = 42;
  small_cache.recycle(a);
  EXPECT_FALSE(small_cache.is_begun({a, 1}));
  EXPECT_EQ(*ahead(small_cache, {b, 1}, 100), 1);
  held.reset();
  EXPECT_EQ(*ahead(small_cache, {b, 2}, 101), 1);
  EXPECT_EQ(*ahead(small_cache, {b, 3}, 100), 42);
}

TEST_F(CacheTest, AnIdleItemGoes) {
  const std::weak_ptr<int> item = ahead(expiring_cache, {a}, 1);
  for (int i = 0; i < 3000 && !item.expired(); ++i)
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  EXPECT_TRUE(item.expired());
}

}  // namespace
}  // namespace stfs
