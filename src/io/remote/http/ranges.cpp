#include "io/remote/http/ranges.h"

#include "base/sha256.h"
#include "base/text.h"
#include "io/remote/http/connections.h"
#include "io/remote/http/libcurl.h"

namespace stfs::http {
namespace {

constexpr uint64_t least_progress = 16 * KiB;

struct ContentRange {
  std::optional<uint64_t> first, last, total;
  bool is_total_withheld;
};

// "bytes 0-99/1234", or "bytes 0-99/*" from a server that does not tell the size.
ContentRange content_range_of(const Reply& reply) {
  const std::string text = reply.header("content-range");
  const std::vector<std::string_view> parts =
      split(std::string_view(text).substr(text.find(' ') + 1), '/');
  const std::vector<std::string_view> ends = split(parts.front(), '-');
  return {parse_size(ends.front()), parse_size(ends.back()),
          parts.size() == 2 ? parse_size(parts[1]) : std::nullopt,
          parts.size() == 2 && parts[1] == "*"};
}

std::string_view bare(std::string_view etag) {
  if (etag.starts_with("W/")) etag.remove_prefix(2);
  return etag.size() >= 2 && etag.front() == '"' ? etag.substr(1, etag.size() - 2) : etag;
}

// Empty unless `text` is a SHA-256 in hex. For a small file the Hub gives Git's shorter hash.
std::string as_sha256(std::string_view text) {
  const std::string hash = lower_case(text);
  return is_hex(hash) && hash.size() == Sha256::hex_length ? hash : "";
}

bool disagree(std::string_view a, std::string_view b) {
  return !a.empty() && !b.empty() && a != b;
}

bool is_compressed(const Reply& reply) {
  const std::string coding = reply.header("content-encoding");
  return !coding.empty() && lower_case(coding) != "identity";
}

// Whether a redirect leads to an address that must be resolved in turn: that of a renamed
// repository, or the Hub's own behind a mirror. Any other may be signed for GET alone.
bool needs_resolving(const Reply& redirect, const Url& next) {
  const bool may_be_signed = next.origin != redirect.url.origin && !next.query.empty();
  return redirect.status == 308 ||
         (next.path.find("/resolve/") != std::string::npos && !may_be_signed);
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

// Probes with a GET, since an address that is signed for GET refuses a HEAD.
std::string RangedFile::probe(uint64_t length) {
  std::string start(length, '\0');
  uint64_t done = 0;
  Client::persist(name_, [&](Attempt& attempt) {
    if (done == 0) request(0, mutable_bytes_of(start), done, attempt);
    // Some servers refuse a range that passes the end.
    if (done == 0 && !size_) request(0, mutable_bytes_of(start).first(1), done, attempt);
    if (!size_) size_ = done == 0 ? 0 : ask_for_size(attempt);
    if (done > size()) note_change();
  });
  start.resize(done);
  return start;
}

// For a server whose ranges withhold the size. A short reply proves nothing, as a server may limit
// its ranges. So the server is asked with a HEAD, and then for the place of the last byte.
uint64_t RangedFile::ask_for_size(Attempt& attempt) {
  const Reply head = client_->send({url_, true}, attempt, [](const Reply&, Bytes) {});
  const std::optional<uint64_t> length = parse_size(head.header("content-length"));
  if (head.status == 200 && length && !is_compressed(head)) {
    compare_version(head);
    return *length;
  }
  const auto refuse = [] {
    fail(EIO, "the server does not tell its size; download the file instead");
  };
  uint64_t received = 0;
  const Reply tail =
      client_->send({url_, false, {"Range: bytes=-1"}}, attempt, [&](const Reply&, Bytes piece) {
        received += piece.size();
        if (received > 1) refuse();
      });
  if (tail.status == 429 || tail.status >= 500) client_->refuse(tail);
  const ContentRange range = content_range_of(tail);
  if (tail.status != 206 || !range.last || range.first != range.last) refuse();
  compare_version(tail);
  return range.last.value_or(0) + 1;
}

void RangedFile::read(uint64_t offset, MutableBytes out) {
  verify();
  uint64_t done = 0;
  Client::persist(name_, [&](Attempt& attempt) {
    Pace pace(attempt.timeout);  // A server can also drip by answering with tiny ranges.
    while (done < out.size()) {
      pace.check(url_);
      const uint64_t before = done;
      request(offset, out, done, attempt);
      pace.count(done - before);
    }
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

  // The address may come from an earlier attempt, and its server may know these secrets too.
  attempt.secrets.add_those_of(url_);
  // A mirror may answer a HEAD itself, and send only a GET on to the Hub.
  bool may_move = listed_.has_value();
  const auto follows = [&](const Reply& redirect, const Url& next) {
    compare_linked_hash(redirect);
    return !may_move || !needs_resolving(redirect, next);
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
    if (reply.is_redirect()) {
      may_move = false;
      forget(url);
      const std::lock_guard lock(mutex_);
      moved_to_ = target_of(reply);
      continue;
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
  if (is_compressed(reply))
    fail(EIO, "the server compresses it, so its ranges are of no use; download the file instead");
  if (reply.status != 206) {
    const std::optional<uint64_t> whole = parse_size(reply.header("content-length"));
    if (offset == 0 && whole == size() && size() <= length) {
      compare_version(reply);
      if (!size_) size_ = 0;
      return size();
    }
    // This may be an error page, so its time says nothing about the file.
    if (disagree(bare(reply.header("etag")), bare(strong_etag()))) note_change();
    throw Transient(
        "the server does not serve ranges, and answers with a whole file or page; download the "
        "file instead");
  }
  compare_version(reply);
  if (range.total && size_ && range.total != size_) note_change();
  const uint64_t end = std::min(offset + length, range.total.value_or(UINT64_MAX));
  if (range.first != offset || !range.last || *range.last < offset || *range.last >= end ||
      (!range.total && !range.is_total_withheld)) {
    throw Transient(fmt::format("the server answers with the wrong range, {}",
                                quote(reply.header("content-range"))));
  }
  if (!size_) size_ = range.total;
  return *range.last - offset + 1;
}

// The time counts even if the ETags agree, because some servers keep an ETag for new content.
void RangedFile::compare_version(const Reply& reply) {
  const Version seen{reply.header("etag"), reply.header("last-modified")};
  const std::lock_guard lock(mutex_);
  if (disagree(bare(seen.etag), bare(version_.etag)) || disagree(seen.modified, version_.modified))
    note_change();
  if (version_.etag.empty()) version_.etag = seen.etag;
  if (version_.modified.empty()) version_.modified = seen.modified;
}

// An ETag is never taken for the hash: the CDN's has 64 hex digits too, but is another hash.
void RangedFile::compare_linked_hash(const Reply& reply) {
  const std::string linked = as_sha256(bare(reply.header("x-linked-etag")));
  const std::lock_guard lock(mutex_);
  if (disagree(linked, sha256_)) note_change();
  if (sha256_.empty()) sha256_ = linked;
}

Url RangedFile::address(Attempt& attempt, bool& is_fresh) {
  const std::lock_guard one_at_a_time(resolving_);
  std::unique_lock lock(mutex_);
  if (target_) return *target_;
  const Url start = moved_to_.value_or(url_);
  lock.unlock();
  is_fresh = true;
  if (!listed_) return url_;
  Url target = resolve(start, attempt);
  lock.lock();
  target_ = target;
  return target;
}

// Sends no Range, or the Hub would sign the address for that one range.
Url RangedFile::resolve(const Url& start, Attempt& attempt) {
  const Listed& listed = listed_.value();
  const Reply reply = client_->send(
      {start, true}, attempt, [](const Reply&, Bytes) {}, &needs_resolving);
  if (!reply.is_success() && !reply.is_redirect()) client_->refuse(reply);
  const std::string linked = reply.header("x-linked-etag");
  if (disagree(reply.header("x-repo-commit"), listed.commit) ||
      disagree(bare(linked), listed.sha256))
    note_change();
  if (reply.is_success()) return reply.url;
  // Another CDN has other ETags, but the Hub has just vouched for the content.
  const std::lock_guard lock(mutex_);
  if (!linked.empty() && !listed.sha256.empty()) version_ = {};
  return target_of(reply);
}

void RangedFile::forget(const Url& address) {
  const std::lock_guard lock(mutex_);
  if (target_ && target_->text == address.text) target_.reset();
}

std::string RangedFile::strong_etag() const {
  const std::lock_guard lock(mutex_);
  return version_.etag.starts_with('"') ? version_.etag : "";
}

std::string RangedFile::last_modified() const {
  const std::lock_guard lock(mutex_);
  return version_.modified;
}

std::optional<time_t> RangedFile::modified() const {
  const time_t time = curl().getdate(last_modified().c_str(), nullptr);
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
