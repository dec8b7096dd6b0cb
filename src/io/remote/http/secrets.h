// The tokens, passwords and queries that were sent to a server. Any text of its reply may repeat a
// secret outside an address, where `without_secrets` would not recognise it.
#pragma once

#include <vector>

#include "io/remote/http/url.h"

namespace stfs::http {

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
