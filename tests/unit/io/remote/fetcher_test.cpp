#include "io/remote/fetcher.h"

#include "runtime/cancellation.h"
#include "support/failure.h"
#include "support/loopback_server.h"

namespace stfs {
namespace {

// Each byte of the file is the number of its MiB.
class FetcherTest : public testing::Test {
 protected:
  static constexpr uint64_t file_size = 200 * MiB;

  char byte_at(uint64_t offset) {
    std::byte byte{};
    fetcher->read(offset, {&byte, 1});
    return static_cast<char>(byte);
  }

  std::atomic<int> requests = 0;
  std::atomic<bool> is_down = false;
  std::atomic<bool> stalls_at_start = false;

 private:
  test::LoopbackServer::Answer answer(const std::string& request) {
    ++requests;
    if (is_down) return {404};
    const std::string range = request.substr(request.find("bytes=") + 6);
    const uint64_t first = std::stoull(range);
    const uint64_t last = std::stoull(range.substr(range.find('-') + 1));
    if (first == 0) stalls_at_start.wait(true);
    std::string body;
    for (uint64_t at = first; at <= last; at = first + body.size())
      body.append(std::min(last + 1 - at, MiB - at % MiB), static_cast<char>(at / MiB));
    return {206,
            fmt::format("Content-Range: bytes {}-{}/{}\r\nETag: \"a\"\r\n", first, last, file_size),
            body};
  }

  std::shared_ptr<http::RangedFile> probed_file() {
    auto file = std::make_shared<http::RangedFile>(
        std::make_shared<http::Client>(), *http::Url::parse(server_.origin() + "/file"), "file");
    file->probe(1);
    requests = 0;
    return file;
  }

  test::LoopbackServer server_{[this](const std::string& request) { return answer(request); }};

 protected:
  std::optional<Fetcher> fetcher{std::in_place, probed_file(), nullptr, "", false};
};

TEST_F(FetcherTest, WhatWasReadOrReadAheadIsNotFetchedAgain) {
  EXPECT_EQ(byte_at(3 * MiB), 3);
  const int before = requests;
  EXPECT_EQ(fetcher->read_ahead(3 * MiB, 5 * MiB), 5 * MiB);
  EXPECT_EQ(byte_at(4 * MiB), 4);
  EXPECT_EQ(byte_at(3 * MiB + 1), 3);
  EXPECT_EQ(requests, before + 1);
}

TEST_F(FetcherTest, ReadingAheadIsBoundedAndGivesItsMemoryBack) {
  const uint64_t reached = fetcher->read_ahead(0, file_size);
  EXPECT_EQ(reached, 80 * MiB);
  EXPECT_FALSE(Reservation::try_to_take(memory_budget - reached + 1));
  fetcher.reset();
  EXPECT_TRUE(Reservation::try_to_take(memory_budget));
}

TEST_F(FetcherTest, AFailedExtentIsTriedAgain) {
  is_down = true;
  EXPECT_THROW(byte_at(MiB), Unavailable);
  is_down = false;
  EXPECT_EQ(byte_at(MiB), 1);
}

TEST_F(FetcherTest, AStalledReadCanBeCancelled) {
  stalls_at_start = true;
  {
    const Cancellation once_it_is_asked_for([&] { return requests > 0; });
    EXPECT_TRUE(test::fails_with(EINTR, {}, [&] { byte_at(0); }));
  }
  stalls_at_start = false;
  stalls_at_start.notify_all();
  EXPECT_EQ(byte_at(0), 0);
}

}  // namespace
}  // namespace stfs
