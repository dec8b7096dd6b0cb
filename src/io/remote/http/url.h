// An HTTP or HTTPS address. Its password and its query may be secrets, so messages use `shown`.
#pragma once

#include <optional>
#include <string>

namespace stfs::http {

class Url {
 public:
  // Nothing if it is malformed, or of another scheme.
  static std::optional<Url> parse(const std::string& text);

  // Where a Location header leads from here. An absolute address is kept byte for byte, as it
  // may be signed.
  std::optional<Url> follow(const std::string& location) const;

  // The same server, password and query, with another path, which is escaped already.
  Url with_path(const std::string& path) const;

  const std::string& text() const { return text_; }
  const std::string& origin() const { return origin_; }  // Such as "https://example.org:8443".
  const std::string& path() const { return path_; }
  const std::string& query() const { return query_; }
  const std::string& user() const { return user_; }
  const std::string& password() const { return password_; }
  std::string shown() const { return origin_ + path_; }

  bool is_secure() const { return origin_.starts_with("https:"); }
  bool has_secret() const { return !user_.empty() || !password_.empty() || !query_.empty(); }

 private:
  class Parser;

  std::string text_;
  std::string origin_;
  std::string path_;
  std::string query_;
  std::string user_;
  std::string password_;
};

bool is_http_address(std::string_view text);

// Writes %XX for all but letters, digits, "-._~" and those of `kept`.
std::string percent_encoded(std::string_view text, std::string_view kept = "");

}  // namespace stfs::http
