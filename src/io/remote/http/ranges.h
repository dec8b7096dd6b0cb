// A file on a server, read by ranges. Every reply is checked against what was asked for, and
// against the first reply, so that the bytes are never from another place or another version.
#pragma once

#include <ctime>

#include "io/remote/http/client.h"

namespace stfs::http {

class RangedFile {
 public:
  // What the Hub's listing says of a file.
  struct Listed {
    uint64_t size;
    std::string sha256;  // Empty for a small file.
    std::string commit;
  };

  // `name` is for messages. A file that is not `listed` must be probed before any other call.
  RangedFile(std::shared_ptr<Client> client, Url url, std::string name,
             std::optional<Listed> listed = {});

  // Learns the size and the version. Returns the first bytes, of which there are at most `length`.
  std::string probe(uint64_t length);

  void read(uint64_t offset, MutableBytes out);

  const std::string& name() const { return name_; }
  uint64_t size() const { return size_.value_or(0); }
  std::string strong_etag() const;    // Empty if the server gives none.
  std::string last_modified() const;  // As the server wrote it. Empty if it gives none.
  std::optional<time_t> modified() const;
  // From the Hub's listing, or else from X-Linked-Etag. Empty if neither gives a SHA-256.
  std::string published_sha256() const;

  // Fails with EIO, for good, once any reply has shown another version.
  void verify() const;

 private:
  struct Version {
    std::string etag;
    std::string modified;
  };

  uint64_t ask_for_size(Attempt& attempt);
  Url address(Attempt& attempt, bool& is_fresh);
  Url resolve(const Url& start, Attempt& attempt);
  void forget(const Url& address);
  void request(uint64_t offset, MutableBytes out, uint64_t& done, Attempt& attempt);
  uint64_t accept(const Reply& reply, uint64_t offset, uint64_t length);
  void compare_version(const Reply& reply);
  void compare_linked_hash(const Reply& reply);
  [[noreturn]] void note_change();

  const std::shared_ptr<Client> client_;
  const Url url_;
  const std::string name_;
  const std::optional<Listed> listed_;
  std::optional<uint64_t> size_;
  std::atomic<bool> has_changed_ = false;

  std::mutex resolving_;         // Held for a whole request, so that many readers send only one.
  mutable std::mutex mutex_;     // For these four:
  std::optional<Url> moved_to_;  // Where a mirror sent a GET, to be resolved in place of `url_`.
  std::optional<Url> target_;    // Where `url_` redirected to. It may be signed, and expire.
  Version version_;              // Each part is empty until a reply has given it.
  std::string sha256_;
};

}  // namespace stfs::http
