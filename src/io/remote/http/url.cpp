#include "io/remote/http/url.h"

#include <fmt/core.h>

#include <algorithm>
#include <memory>

#include "base/file_names.h"
#include "base/text.h"
#include "io/remote/http/libcurl.h"

namespace stfs::http {
namespace {

// Hiding shorter values, such as the 1 of "?version=1", would only garble messages.
constexpr size_t shortest_secret = 4;

class UrlParser {
 public:
  bool set(CURLUPart part, const std::string& text) {
    return text.find('\0') == text.npos &&
           curl().url_set(handle_.get(), part, text.c_str(), CURLU_PATH_AS_IS) == CURLUE_OK;
  }

  std::optional<Url> finish() const {
    const std::string scheme = lower_case(get(CURLUPART_SCHEME));
    if (!is_one_of(scheme, {"http", "https"})) return std::nullopt;
    const std::string port = get(CURLUPART_PORT);
    Url url;
    url.text = get(CURLUPART_URL);
    url.origin = scheme + "://" + lower_case(get(CURLUPART_HOST));
    if (!port.empty() && port != (scheme == "http" ? "80" : "443")) url.origin += ':' + port;
    url.path = get(CURLUPART_PATH);
    url.query = get(CURLUPART_QUERY);
    url.user = get(CURLUPART_USER);
    url.password = get(CURLUPART_PASSWORD);
    return url;
  }

 private:
  std::string get(CURLUPart part) const {
    char* text = nullptr;
    curl().url_get(handle_.get(), part, &text, 0);
    const std::unique_ptr<char, void (*)(void*)> owner(text, curl().free);
    return text != nullptr ? text : "";
  }

  std::unique_ptr<CURLU, void (*)(CURLU*)> handle_{curl().url(), curl().url_cleanup};
};

// People paste addresses with spaces and accents, which a request may not hold.
std::string sendable(std::string_view text) {
  return percent_encoded(text, "!#$%&'()*+,/:;=?@[]|^");
}

}  // namespace

std::optional<Url> Url::parse(const std::string& address) {
  UrlParser parser;
  const std::string whole = sendable(address.substr(0, address.find('#')));
  std::optional<Url> url =
      is_http_address(address) && parser.set(CURLUPART_URL, whole) ? parser.finish() : std::nullopt;
  if (url) url->text = whole;
  return url;
}

std::optional<Url> Url::follow(const std::string& location) const {
  if (is_http_address(location)) return parse(location);
  UrlParser parser;
  return parser.set(CURLUPART_URL, text) && parser.set(CURLUPART_URL, sendable(location))
             ? parser.finish()
             : std::nullopt;
}

Url Url::with_path(const std::string& other) const {
  Url url = *this;
  url.path = other;
  url.text = text.substr(0, text.find_first_of("/?", text.find("://") + 3)) + other +
             (query.empty() ? "" : '?' + query);
  return url;
}

bool is_http_address(std::string_view text) {
  const std::string start = lower_case(text.substr(0, 8));
  return start.starts_with("http://") || start.starts_with("https://");
}

std::string percent_encoded(std::string_view text, std::string_view kept) {
  std::string encoded;
  for (const char c : text) {
    const bool is_plain = is_digit(c) || ((c | 0x20) >= 'a' && (c | 0x20) <= 'z') ||
                          std::string_view("-._~").find(c) != text.npos;
    encoded += is_plain || kept.find(c) != kept.npos
                   ? std::string(1, c)
                   : fmt::format("%{:02X}", static_cast<uint8_t>(c));
  }
  return encoded;
}

void Secrets::add(std::string_view secret) {
  if (secret.size() >= shortest_secret && std::ranges::find(secrets_, secret) == secrets_.end())
    secrets_.emplace_back(secret);
}

void Secrets::add_those_of(const Url& url) {
  if (!url.user.empty() || !url.password.empty()) {
    const std::string login = unescaped(url.user + ':' + url.password);
    add(login);
    const std::string basic = to_base64(login);  // As in "Authorization: Basic".
    add(basic.substr(0, basic.find('=')));
  }
  // A user without a password is a token.
  std::vector<std::string_view> values{url.password.empty() ? url.user : url.password};
  for (const std::string_view field : split(url.query, '&'))
    values.push_back(field.substr(field.find('=') + 1));
  for (const std::string_view value : values) {
    std::string with_spaces(value);
    std::ranges::replace(with_spaces, '+', ' ');
    add(value);
    add(unescaped(value));
    add(unescaped(with_spaces));
    add(percent_encoded(value));
  }
}

// All are marked before any is replaced, because one secret may be a part of another.
std::string Secrets::hidden_in(std::string_view message) const {
  const std::string lower = lower_case(message);
  std::vector<bool> is_secret(message.size());
  for (const std::string& secret : secrets_) {
    const std::string sought = lower_case(secret);
    for (size_t at = lower.find(sought); at != lower.npos; at = lower.find(sought, at + 1))
      std::fill_n(is_secret.begin() + static_cast<ptrdiff_t>(at), sought.size(), true);
  }
  std::string shown;
  for (size_t at = 0; at < message.size(); ++at) {
    if (!is_secret[at]) {
      shown += message[at];
    } else if (at == 0 || !is_secret[at - 1]) {
      shown += "...";
    }
  }
  return shown;
}

}  // namespace stfs::http
