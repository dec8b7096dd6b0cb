#include "io/remote/http/url.h"

#include <fmt/core.h>

#include <memory>

#include "base/text.h"
#include "io/remote/http/libcurl.h"

namespace stfs::http {

class Url::Parser {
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
    url.text_ = get(CURLUPART_URL);
    url.origin_ = scheme + "://" + lower_case(get(CURLUPART_HOST));
    if (!port.empty() && port != (scheme == "http" ? "80" : "443")) url.origin_ += ':' + port;
    url.path_ = get(CURLUPART_PATH);
    url.query_ = get(CURLUPART_QUERY);
    url.user_ = get(CURLUPART_USER);
    url.password_ = get(CURLUPART_PASSWORD);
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

namespace {

// People paste addresses with spaces and accents, which a request may not hold.
std::string sendable(std::string_view text) {
  return percent_encoded(text, "!#$%&'()*+,/:;=?@[]|^");
}

}  // namespace

std::optional<Url> Url::parse(const std::string& text) {
  Parser parser;
  const std::string whole = sendable(text.substr(0, text.find('#')));
  std::optional<Url> url =
      is_http_address(text) && parser.set(CURLUPART_URL, whole) ? parser.finish() : std::nullopt;
  if (url) url->text_ = whole;
  return url;
}

std::optional<Url> Url::follow(const std::string& location) const {
  if (is_http_address(location)) return parse(location);
  Parser parser;
  return parser.set(CURLUPART_URL, text_) && parser.set(CURLUPART_URL, sendable(location))
             ? parser.finish()
             : std::nullopt;
}

Url Url::with_path(const std::string& path) const {
  Url url = *this;
  url.path_ = path;
  url.text_ = text_.substr(0, text_.find_first_of("/?", text_.find("://") + 3)) + path +
              (query_.empty() ? "" : '?' + query_);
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

}  // namespace stfs::http
