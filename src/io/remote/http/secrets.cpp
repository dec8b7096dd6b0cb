#include "io/remote/http/secrets.h"

#include <openssl/evp.h>

#include <algorithm>

#include "base/file_names.h"
#include "base/text.h"

namespace stfs::http {
namespace {

// Hiding shorter values, such as the 1 of "?version=1", would only garble messages.
constexpr size_t shortest_secret = 4;

// As in "Authorization: Basic", but without the padding.
std::string base64_of(const std::string& text) {
  std::vector<unsigned char> encoded(text.size() / 3 * 4 + 5);
  EVP_EncodeBlock(encoded.data(), reinterpret_cast<const unsigned char*>(text.data()),
                  static_cast<int>(text.size()));
  return {encoded.begin(),
          std::ranges::find_if(encoded, [](auto c) { return c == '=' || c == 0; })};
}

}  // namespace

void Secrets::add(std::string_view secret) {
  if (secret.size() >= shortest_secret && std::ranges::find(secrets_, secret) == secrets_.end())
    secrets_.emplace_back(secret);
}

void Secrets::add_those_of(const Url& url) {
  if (!url.user().empty() || !url.password().empty()) {
    const std::string login = unescaped(url.user() + ':' + url.password());
    add(login);
    add(base64_of(login));
  }
  // A user without a password is a token.
  std::vector<std::string_view> values{url.password().empty() ? url.user() : url.password()};
  for (const std::string_view field : split(url.query(), '&'))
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
