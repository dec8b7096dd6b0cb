#include "remote/http/ranges.h"

#include "base/sha256.h"
#include "base/text.h"
#include "remote/http/libcurl.h"

namespace stfs::http {
namespace {

constexpr uint64_t least_progress = 16 * KiB;

struct ContentRange {
  std::optional<uint64_t> first, last, total;
};

// "bytes 0-99/1234", or "bytes */1234" in a refusal.
ContentRange content_range_of(const Reply& reply) {
  const std::string text = reply.header("content-range");
  const std::vector<std::string_view> parts =
      split(std::string_view(text).substr(text.find(' ') + 1), '/');
  const std::vector<std::string_view> ends = split(parts.front(), '-');
  return {parse_count(ends.front()), parse_count(ends.back()),
          parts.size() == 2 ? parse_count(parts[1]) : std::nullopt};
}

std::string_view bare(std::string_view etag) {
  if (etag.starts_with("W/")) etag.remove_prefix(2);
  return etag.size() >= 2 && etag.front() == '"' ? etag.substr(1, etag.size() - 2) : etag;
}

// Empty unless `text` is a SHA-256 in hex. For a small file the Hub gives Git's shorter hash.
std::string as_sha256(std::string_view text) {
  const std::string hash = lower_case(text);
  const bool is_hex = hash.find_first_not_of("0123456789abcdef") == hash.npos;
  return is_hex && hash.size() == Sha256::hex_length ? hash : "";
}

bool disagree(std::string_view a, std::string_view b) {
  return !a.empty() && !b.empty() && a != b;
}

}  // namespace

RangedFile::RangedFile(std::shared_ptr<Client> client, Url url, std::string name,
                       std::optional<Listed> listed)
    : client_(std::move(client)),
      url_(std::move(url)),
      name_(std::move(name)),
      listed_(std::move(listed)) {
  if (!listed_) return;
  size_ = listed_->size;
  sha256_ = as_sha256(listed_->sha256);
}

// With a GET, since an address that is signed for that refuses a HEAD.
std::string RangedFile::probe(uint64_t length) {
  std::string start(length, '\0');
  uint64_t done = 0;
  Client::persist(name_, {}, [&](Attempt& attempt) {
    if (!size_) request(0, mutable_bytes_of(start), done, attempt);
    // Some servers refuse a range that passes the end.
    if (!size_) request(0, mutable_bytes_of(start).first(1), done, attempt);
    size_ = size();
  });
  start.resize(done);
  return start;
}

void RangedFile::read(uint64_t offset, MutableBytes out, const std::stop_token& stop) {
  verify();
  uint64_t done = 0;
  Client::persist(name_, stop, [&](Attempt& attempt) {
    while (done < out.size()) request(offset, out, done, attempt);
  });
}

// Asks for `out` from `done` on, and advances that as bytes arrive, so that a retry resumes.
void RangedFile::request(uint64_t offset, MutableBytes out, uint64_t& done, Attempt& attempt) {
  const uint64_t begin = done;
  std::optional<uint64_t> end;
  const auto receive = [&](const Reply& reply, Bytes piece) {
    if (!end) end = begin + accept(reply, offset + begin, out.size() - begin);
    if (piece.size() > *end - done) {
      done = begin;
      attempt.has_made_progress = false;
      throw Transient("the server sends more than the range that it announces");
    }
    std::ranges::copy(piece, out.begin() + static_cast<ptrdiff_t>(done));
    done += piece.size();
    attempt.has_made_progress |= done - begin >= least_progress;
  };
  std::vector<std::string> headers{
      fmt::format("Range: bytes={}-{}", offset + begin, offset + out.size() - 1)};
  if (const std::string etag = strong_etag(); !listed_ && !etag.empty())
    headers.push_back("If-Match: " + etag);

  const auto follows = [&](const Reply& redirect, const Url&) {
    compare_linked_hash(redirect);
    return true;
  };

  for (bool is_fresh = false;;) {
    const Url url = address(attempt, is_fresh);
    const Reply reply = client_->send({url, false, headers}, attempt, receive, follows);
    if (reply.is_success()) {
      receive(reply, {});
      if (done < *end) throw Transient("the server's reply ends early; try again");
      const std::lock_guard lock(mutex_);
      if (!listed_) target_ = reply.url;
      return;
    }
    if (reply.status == 416 && !size_) return;
    if (reply.status == 412 || reply.status == 416) note_change();
    const bool may_have_expired = reply.status >= 400 && reply.status <= 410 && reply.status != 408;
    if (may_have_expired) forget(url);
    if (!may_have_expired || is_fresh) client_->refuse(reply);
  }
}

// Returns how many bytes the reply will bring.
uint64_t RangedFile::accept(const Reply& reply, uint64_t offset, uint64_t length) {
  const ContentRange range = content_range_of(reply);
  compare_linked_hash(reply);
  if (const std::string coding = reply.header("content-encoding");
      !coding.empty() && lower_case(coding) != "identity")
    fail(EIO, "the server compresses it, so its ranges are of no use; download the file instead");
  if (reply.status != 206) {
    const std::optional<uint64_t> whole = parse_count(reply.header("content-length"));
    compare_version(reply, std::nullopt);
    if (offset == 0 && whole == size() && size() <= length) {
      if (!size_) size_ = 0;
      return size();
    }
    throw Transient(
        "the server does not serve ranges, and answers with a whole file or page; download the "
        "file instead");
  }
  if (range.total) compare_version(reply, range.total);
  if (range.first != offset || !range.last || !range.total || *range.last < offset ||
      *range.last >= std::min(offset + length, *range.total)) {
    throw Transient(fmt::format("the server answers with the wrong range, {}",
                                quote(reply.header("content-range"))));
  }
  if (!size_) size_ = range.total;
  return *range.last - offset + 1;
}

void RangedFile::compare_version(const Reply& reply, std::optional<uint64_t> size) {
  const Version seen{reply.header("etag"), reply.header("last-modified")};
  const std::lock_guard lock(mutex_);
  if (!version_) {
    if (!size) return;  // It may be an error page.
    version_ = seen;
  }
  // Mirrors of one file agree on its ETag, but seldom on its time.
  const bool has_etags = !seen.etag.empty() && !version_->etag.empty();
  if (has_etags ? bare(seen.etag) != bare(version_->etag)
                : !listed_ && disagree(seen.modified, version_->modified))
    note_change();
  if (size && size_ && size != size_) note_change();
  if (version_->etag.empty()) version_->etag = seen.etag;
}

// An ETag is never taken for the hash: the CDN's has 64 hex digits too, but is another hash.
void RangedFile::compare_linked_hash(const Reply& reply) {
  const std::string linked = as_sha256(bare(reply.header("x-linked-etag")));
  const std::lock_guard lock(mutex_);
  if (disagree(linked, sha256_)) note_change();
  if (sha256_.empty()) sha256_ = linked;
}

Url RangedFile::address(const Attempt& attempt, bool& is_fresh) {
  const std::lock_guard one_at_a_time(resolving_);
  std::unique_lock lock(mutex_);
  if (target_) return *target_;
  lock.unlock();
  is_fresh = true;
  if (!listed_) return url_;
  Url target = resolve(attempt, *listed_);
  lock.lock();
  target_ = target;
  return target;
}

// Without a Range, or the Hub would sign the address for that one range.
Url RangedFile::resolve(const Attempt& attempt, const Listed& listed) {
  const auto is_rename = [&](const Reply&, const Url& next) {
    return next.origin() == url_.origin() && next.path().find("/resolve/") != std::string::npos;
  };
  const Reply reply = client_->send(
      {url_, true}, attempt, [](const Reply&, Bytes) {}, is_rename);
  if (!reply.is_success() && !reply.is_redirect()) client_->refuse(reply);
  const std::string linked = reply.header("x-linked-etag");
  if (disagree(reply.header("x-repo-commit"), listed.commit) ||
      disagree(bare(linked), listed.sha256))
    note_change();
  if (reply.is_success()) return reply.url;
  // Another CDN has other ETags, but the Hub has just vouched for the content.
  const std::lock_guard lock(mutex_);
  if (!linked.empty() && !listed.sha256.empty()) version_.reset();
  return target_of(reply);
}

void RangedFile::forget(const Url& address) {
  const std::lock_guard lock(mutex_);
  if (target_ && target_->text() == address.text()) target_.reset();
}

std::string RangedFile::strong_etag() const {
  const std::lock_guard lock(mutex_);
  return version_ && version_->etag.starts_with('"') ? version_->etag : "";
}

std::optional<time_t> RangedFile::modified() const {
  const std::lock_guard lock(mutex_);
  const time_t time = version_ ? curl().getdate(version_->modified.c_str(), nullptr) : -1;
  return time < 0 ? std::nullopt : std::optional(time);
}

std::string RangedFile::published_sha256() const {
  const std::lock_guard lock(mutex_);
  return sha256_;
}

void RangedFile::note_change() {
  has_changed_ = true;
  fail(EIO, "it changed on the server after it was opened; mount it again");
}

void RangedFile::verify() const {
  if (has_changed_)
    fail(EIO, "{} changed on the server after it was opened; mount it again", name_);
}

}  // namespace stfs::http
