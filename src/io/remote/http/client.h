// Requests with their redirects, retries and credentials.
#pragma once

#include <functional>

#include "io/remote/http/connections.h"
#include "io/remote/http/url.h"

namespace stfs::http {

struct Credentials {
  std::string origin;                  // Of the Hub or its mirror. Empty for a plain address.
  std::function<std::string()> token;  // Asked each time, since a login renews it. It may be empty.

  // Whether this server may be given the token. A mirror may redirect to the Hub itself.
  bool are_for(const Url& url) const;
};

struct Attempt {
  Seconds timeout;
  bool has_made_progress = false;  // Progress renews the retries.
  Secrets secrets;                 // Those that were sent, which a server may repeat.
};

class Client {
 public:
  explicit Client(Credentials credentials = {}) : credentials_(std::move(credentials)) {}

  // Runs `work` up to five times, with growing waits, until it throws no Transient. Any Error
  // that is left becomes Unavailable, with "cannot read SUBJECT: " before its message, and
  // without the attempt's secrets.
  static void persist(const std::string& subject, FunctionRef<void(Attempt&)> work);

  // Follows redirects for as long as `follows` agrees. It is given each redirect and its target.
  Reply send(
      Request request, Attempt& attempt, Receiver receive,
      FunctionRef<bool(const Reply&, const Url&)> follows = [](const Reply&, const Url&) {
        return true;
      });

  // Throws an error that tells the user what this unsuccessful reply means.
  [[noreturn]] void refuse(const Reply& reply) const;

 private:
  Reply send_one_hop(const Request& request, Attempt& attempt, Receiver receive);
  std::string token_for(const Url& url) const;
  std::string advice_on_access(const Url& url) const;

  Credentials credentials_;
  Connections connections_;
  std::mutex mutex_;
  std::string rejected_token_;  // A token that got a 401 where a request without it did not.
};

// Where a redirect leads. Fails unless that is HTTP or HTTPS, and as secure as where it came from.
Url target_of(const Reply& redirect);

}  // namespace stfs::http
