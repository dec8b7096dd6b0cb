// An HTTP or HTTPS address. Its password and its query may be secrets, so messages use `shown`.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace stfs::http {

struct Url {
  // Nothing if it is malformed, or of another scheme.
  static std::optional<Url> parse(const std::string& address);

  // Where a Location header leads from here. An absolute address is kept byte for byte, as it
  // may be signed.
  std::optional<Url> follow(const std::string& location) const;

  // The same server, password and query, with another path, which is escaped already.
  Url with_path(const std::string& other) const;

  std::string shown() const { return origin + path; }

  bool is_secure() const { return origin.starts_with("https:"); }
  bool has_secret() const { return !user.empty() || !password.empty() || !query.empty(); }

  std::string text;
  std::string origin;  // Such as "https://example.org:8443".
  std::string path;
  std::string query;
  std::string user;
  std::string password;
};

bool is_http_address(std::string_view text);

// Writes %XX for all but letters, digits, "-._~" and those of `kept`.
std::string percent_encoded(std::string_view text, std::string_view kept = "");

// The tokens, passwords and queries that were sent to a server. Any text of its reply may repeat a
// secret outside an address, where `without_secrets` would not recognise it.
class Secrets {
 public:
  void add(std::string_view secret);
  void add_those_of(const Url& url);

  // Writes "..." for each secret, in upper or lower case.
  std::string hidden_in(std::string_view message) const;

 private:
  std::vector<std::string> secrets_;
};

}  // namespace stfs::http
