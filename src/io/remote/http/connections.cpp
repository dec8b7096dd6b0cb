#include "io/remote/http/connections.h"

#include <array>
#include <charconv>

#include "base/environment.h"
#include "base/scope_guard.h"
#include "base/text.h"
#include "io/remote/http/libcurl.h"
#include "runtime/cancellation.h"

namespace stfs::http {
namespace {

constexpr size_t most_idle = 48;
constexpr size_t most_headers = 500;
constexpr size_t longest_error_text = 64 * KiB;

// What libcurl's callbacks share. No exception may pass through libcurl, so one is kept for later.
struct Transfer {
  Reply reply;
  Receiver receive;
  Pace pace;
  std::exception_ptr failure;

  void take_header(std::string_view line) {
    if (line.starts_with("HTTP/")) {  // A proxy's reply, or a 100, may have come before.
      const std::string_view rest = line.substr(std::min(line.find(' '), line.size() - 1) + 1);
      std::from_chars(rest.data(), rest.data() + rest.size(), reply.status);
      reply.headers.clear();
    } else if (const size_t colon = line.find(':'); colon != line.npos) {
      if (reply.headers.size() == most_headers) fail(EIO, "the server sends too many headers");
      std::string& value = reply.headers[lower_case(line.substr(0, colon))];
      const std::string_view more = trim(line.substr(colon + 1));
      if (value != more && value.size() < longest_error_text)
        value.append(value.empty() ? "" : ", ").append(more);
    } else if (trim(line).empty() && reply.status >= 200) {
      pace.restart();  // The headers have ended, and the body gets a whole timeout.
    }
  }

  // Returns whether more is wanted.
  bool take_body(std::string_view piece) {
    traffic.bytes += piece.size();
    if (reply.is_success()) {
      receive(reply, bytes_of(piece));
    } else {
      reply.error_text += piece;
    }
    return reply.error_text.size() < longest_error_text;
  }

  template <bool is_header>
  static size_t callback(const char* data, size_t /*one*/, size_t size, Transfer* self) noexcept {
    try {
      self->pace.count(size);
      if (!is_header) return self->take_body({data, size}) ? size : 0;
      self->take_header({data, size});
      return size;
    } catch (...) {
      self->failure = std::current_exception();
      return 0;
    }
  }
};

[[noreturn]] void explain(CURLcode code, const std::string& detail, const Url& url) {
  switch (code) {
    case CURLE_PEER_FAILED_VERIFICATION:
    case CURLE_SSL_CACERT_BADFILE:
      fail(EIO,
           "the certificate of {} cannot be verified ({}); if you trust who signed it, name their "
           "certificate in SSL_CERT_FILE",
           url.origin, detail);
    case CURLE_OUT_OF_MEMORY: throw std::bad_alloc();
    case CURLE_COULDNT_RESOLVE_HOST:
    case CURLE_COULDNT_RESOLVE_PROXY:
    case CURLE_COULDNT_CONNECT:
      throw Transient(
          fmt::format("{} cannot be reached ({}); check the address, the proxy, and whether this "
                      "machine is offline",
                      url.origin, curl().easy_strerror(code)));
    default:
      throw Transient(
          fmt::format("the connection to {} broke ({}); try again", url.origin, detail));
  }
}

constexpr uint64_t least_bytes_per_timeout = 4 * KiB;

}  // namespace

std::string Reply::header(std::string_view name) const {
  const auto found = headers.find(name);
  return found == headers.end() ? "" : found->second;
}

// Uses a multi handle for its one transfer, because only that lets us check for cancellation and
// silence while the transfer waits.
class Connections::Connection {
 public:
  Reply send(const Request& request, Seconds timeout, Receiver receive) {
    if (!easy_ || !multi_) throw std::bad_alloc();
    Transfer transfer{Reply{request.url}, receive, Pace(timeout)};
    curl_slist* headers = nullptr;
    const ScopeGuard clean_up([&] {
      curl().multi_remove_handle(multi_.get(), easy_.get());
      curl().easy_reset(easy_.get());
      curl().slist_free_all(headers);
    });
    for (const std::string& header : request.headers) {
      curl_slist* longer = curl().slist_append(headers, header.c_str());
      if (longer == nullptr) throw std::bad_alloc();
      headers = longer;
    }
    prepare(request, headers, transfer);
    ++traffic.requests;
    const CURLcode code = run(transfer);
    if (transfer.failure) std::rethrow_exception(transfer.failure);
    if (code != CURLE_OK && transfer.reply.error_text.size() < longest_error_text)
      explain(code, detail_[0] != 0 ? detail_.data() : curl().easy_strerror(code), request.url);
    return std::move(transfer.reply);
  }

 private:
  template <class Value>
  void set(CURLoption option, Value value) {
    if (const CURLcode code = curl().easy_setopt(easy_.get(), option, value); code != CURLE_OK)
      fail(EIO, "libcurl refuses its option {}: {}", static_cast<int>(option),
           curl().easy_strerror(code));
  }

  void prepare(const Request& request, curl_slist* headers, Transfer& transfer) {
    detail_[0] = 0;
    set(CURLOPT_ERRORBUFFER, detail_.data());
    set(CURLOPT_URL, request.url.text.c_str());
    set(CURLOPT_PATH_AS_IS, 1L);
    set(CURLOPT_NOBODY, request.is_head ? 1L : 0L);
    set(CURLOPT_HTTPHEADER, headers);
    set(CURLOPT_USERAGENT, "safetensors-fs/" STFS_VERSION);
    set(CURLOPT_NOSIGNAL, 1L);
    set(CURLOPT_BUFFERSIZE, static_cast<long>(128 * KiB));
    set(CURLOPT_HEADERFUNCTION, &Transfer::callback<true>);
    set(CURLOPT_HEADERDATA, &transfer);
    set(CURLOPT_WRITEFUNCTION, &Transfer::callback<false>);
    set(CURLOPT_WRITEDATA, &transfer);
    // The curl program reads these variables, but the library does not.
    for (const auto& [variable, option] : {std::pair{"SSL_CERT_DIR", CURLOPT_CAPATH},
                                           {"SSL_CERT_FILE", CURLOPT_CAINFO},
                                           {"CURL_CA_BUNDLE", CURLOPT_CAINFO}}) {
      if (const std::string path = environment(variable); !path.empty()) set(option, path.c_str());
    }
  }

  CURLcode run(const Transfer& transfer) {
    CURLMcode code = curl().multi_add_handle(multi_.get(), easy_.get());
    for (int running = 1; code == CURLM_OK;) {
      code = curl().multi_perform(multi_.get(), &running);
      if (code != CURLM_OK || running == 0) break;
      Cancellation::check();
      transfer.pace.check(transfer.reply.url);
      code = curl().multi_poll(multi_.get(), nullptr, 0, 20, nullptr);
    }
    int left = 0;
    const CURLMsg* message =
        code == CURLM_OK ? curl().multi_info_read(multi_.get(), &left) : nullptr;
    return message != nullptr ? message->data.result : CURLE_OUT_OF_MEMORY;
  }

  std::array<char, CURL_ERROR_SIZE> detail_{};
  std::unique_ptr<CURLM, CURLMcode (*)(CURLM*)> multi_{curl().multi_init(), curl().multi_cleanup};
  std::unique_ptr<CURL, void (*)(CURL*)> easy_{curl().easy_init(), curl().easy_cleanup};
};

Connections::Connections() = default;
Connections::~Connections() = default;

Reply Connections::send(const Request& request, Seconds timeout, Receiver receive) {
  std::unique_ptr<Connection> connection;
  std::unique_lock lock(mutex_);
  if (!idle_.empty()) {
    connection = std::move(idle_.back());
    idle_.pop_back();
  }
  lock.unlock();
  if (!connection) connection = std::make_unique<Connection>();
  Reply reply = connection->send(request, timeout, receive);
  lock.lock();
  if (idle_.size() < most_idle) idle_.push_back(std::move(connection));
  return reply;
}

void Pace::count(uint64_t bytes) {
  bytes_ += bytes;
  if (bytes_ >= least_bytes_per_timeout) restart();
}

void Pace::restart() {
  *this = Pace(timeout_);
}

void Pace::check(const Url& url) const {
  if (std::chrono::steady_clock::now() - start_ <= timeout_) return;
  throw Transient(
      fmt::format("{} sent {} {:g} s; try again, or raise HF_HUB_DOWNLOAD_TIMEOUT", url.origin,
                  bytes_ == 0 ? "nothing for" : fmt::format("only {} in", plural(bytes_, "byte")),
                  timeout_.count()));
}

}  // namespace stfs::http
