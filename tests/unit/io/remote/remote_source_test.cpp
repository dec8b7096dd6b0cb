#include "io/remote/remote_source.h"

#include <gtest/gtest.h>

#include "base/environment.h"
#include "support/loopback_server.h"
#include "support/temporary_folder.h"

namespace stfs {
namespace {

// Every file is one letter repeated. The path /linked/HASH redirects to a file, as the Hub does.
class RemoteSourceTest : public testing::Test {
 protected:
  static constexpr uint64_t file_size = 2 * MiB + 5;

  SourcePtr open(const std::string& path,
                 const std::optional<http::RangedFile::Listed>& listed = {},
                 bool compares_refetches = false) {
    const auto file = std::make_shared<http::RangedFile>(
        std::make_shared<http::Client>(), *http::Url::parse(server_.origin() + path), path, listed);
    const std::string start = listed ? "" : file->probe(Fetcher::first_extent);
    return std::make_unique<RemoteSource>(file, BlockCache::open({folder_.path()}),
                                          RemoteSource::Facts{path, 0, true, compares_refetches},
                                          bytes_of(start));
  }

  static bool is_all(char letter, const Source& source) {
    return source.read_string(0, file_size) == std::string(file_size, letter);
  }

  uint64_t cache_total() const {
    return load<uint64_t>(read_small_file(folder_.path() + "/blocks-1/usage").data());
  }

  void serve(char letter) { letter_ = letter; }

 private:
  test::LoopbackServer::Answer answer(const std::string& request) const {
    if (request.starts_with("GET /linked/")) {
      const std::string hash = request.substr(12, request.find(" HTTP") - 12);
      return {302, fmt::format("Location: /file\r\nX-Linked-Etag: \"{}\"\r\n", hash)};
    }
    const std::string range = request.substr(request.find("bytes=") + 6);
    const uint64_t first = std::stoull(range);
    const uint64_t end =
        std::min<uint64_t>(std::stoull(range.substr(range.find('-') + 1)) + 1, file_size);
    return {206,
            fmt::format("Content-Range: bytes {}-{}/{}\r\nETag: \"{}\"\r\n", first, end - 1,
                        file_size, std::string(64, 'e')),
            std::string(end - first, letter_)};
  }

  std::atomic<char> letter_ = 'a';
  test::TemporaryFolder folder_;
  test::LoopbackServer server_{[this](const std::string& request) { return answer(request); }};
};

TEST_F(RemoteSourceTest, ThePublishedHashIsTheHubsAndNeverAnEtag) {
  const std::string hash(64, 'a');
  EXPECT_EQ(open("/file", {{file_size, hash, "commit"}})->published_sha256(), hash);
  EXPECT_EQ(open("/file", {{file_size, "no hash", "commit"}})->published_sha256(), "");
  EXPECT_EQ(open("/linked/" + hash)->published_sha256(), hash);
  EXPECT_EQ(open("/linked/" + hash.substr(0, 40))->published_sha256(), "");
  EXPECT_EQ(open("/file")->published_sha256(), "");
}

TEST_F(RemoteSourceTest, DroppedBytesAreFetchedAgainAndOtherFilesStay) {
  ASSERT_TRUE(is_all('a', *open("/other")));
  const uint64_t total_of_one = cache_total();
  const SourcePtr source = open("/file");
  ASSERT_TRUE(is_all('a', *source));
  serve('b');
  ASSERT_TRUE(is_all('a', *source));

  source->drop_cached_bytes();
  EXPECT_EQ(cache_total(), total_of_one);
  EXPECT_TRUE(is_all('b', *source));
  EXPECT_EQ(open("/other")->read_string(MiB, 1), "a");
}

TEST_F(RemoteSourceTest, AVerifiedFileHasTheSameBytesAtEveryFetch) {
  const SourcePtr source = open("/file", {}, true);
  ASSERT_TRUE(is_all('a', *source));
  source->drop_cached_bytes();
  serve('b');
  for (const uint64_t offset : {uint64_t{0}, file_size - 1})
    EXPECT_THROW(source->read_string(offset, 1), Unavailable);
  serve('a');
  EXPECT_TRUE(is_all('a', *source));
}

TEST_F(RemoteSourceTest, DroppingLeavesNoReaderWaiting) {
  const SourcePtr source = open("/file");
  std::atomic<bool> is_done = false;
  const std::jthread reader([&] {
    for (int i = 0; i < 20; ++i) EXPECT_TRUE(is_all('a', *source));
    is_done = true;
  });
  while (!is_done) {
    source->drop_cached_bytes();
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

}  // namespace
}  // namespace stfs
