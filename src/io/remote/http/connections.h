// One request and its reply, on a connection that is kept for the next. It follows no redirect and
// tries nothing twice; client.h does that.
#pragma once

#include <atomic>
#include <chrono>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "base/bytes.h"
#include "base/error.h"
#include "base/function_ref.h"
#include "io/remote/http/url.h"

namespace stfs::http {

using Seconds = std::chrono::duration<double>;

struct Request {
  Url url;
  bool is_head = false;
  std::vector<std::string> headers;
};

struct Reply {
  Url url;  // Where the reply came from.
  int status = 0;
  std::map<std::string, std::string, std::less<>> headers;  // By their names in lower case.
  std::string error_text;  // The start of the body, unless the request succeeded.

  bool is_success() const { return status / 100 == 2; }
  bool is_redirect() const { return status / 100 == 3 && headers.contains("location"); }
  std::string header(std::string_view name) const;  // Empty if there is none.
};

// Takes the body of a success, piece by piece. What it throws ends the request.
using Receiver = FunctionRef<void(const Reply&, Bytes)>;

// A failure that may pass. Its message, like all of this folder's, does not yet name the file.
class Transient : public Error {
 public:
  explicit Transient(const std::string& message, Seconds wait = {})
      : Error(EIO, message), wait_(wait) {}
  Seconds wait() const { return wait_; }  // As long as the server asked for.

 private:
  Seconds wait_;
};

// What this process has fetched so far.
struct Traffic {
  std::atomic<uint64_t> requests = 0;
  std::atomic<uint64_t> bytes = 0;
};
inline Traffic traffic;

// Every call is safe from any thread, and has a connection to itself.
class Connections {
 public:
  Connections();
  ~Connections();

  // Throws Transient if next to nothing arrives within `timeout`, as `Pace` says. Fails with EINTR
  // once it is cancelled.
  Reply send(const Request& request, Seconds timeout, Receiver receive);

 private:
  class Connection;

  std::mutex mutex_;
  std::vector<std::unique_ptr<Connection>> idle_;
};

// Notices a server that is silent, or so slow that waiting for it makes no sense.
class Pace {
 public:
  explicit Pace(Seconds timeout) : timeout_(timeout) {}

  void count(uint64_t bytes);
  void restart();

  // Throws Transient if the timeout has passed without a few KiB from this server.
  void check(const Url& url) const;

 private:
  Seconds timeout_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  uint64_t bytes_ = 0;  // Since `start_`.
};

}  // namespace stfs::http
