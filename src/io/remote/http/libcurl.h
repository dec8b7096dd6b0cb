// libcurl's functions. Loading the library would take most of a local mount's time, so it is loaded
// on first use.
#pragma once

#include <curl/curl.h>

namespace stfs::http {

// clang-format off
#define STFS_CURL_FUNCTIONS(X) \
  X(global_init) X(free) X(getdate) X(slist_append) X(slist_free_all) \
  X(easy_init) X(easy_reset) X(easy_cleanup) X(easy_strerror) X(easy_setopt) \
  X(multi_init) X(multi_cleanup) X(multi_add_handle) X(multi_remove_handle) X(multi_perform) \
  X(multi_poll) X(multi_info_read) \
  X(url) X(url_cleanup) X(url_set) X(url_get)
// clang-format on

struct Libcurl {
#define STFS_DECLARE(name) decltype(&curl_##name) name;  // NOLINT(bugprone-macro-parentheses)
  STFS_CURL_FUNCTIONS(STFS_DECLARE)
#undef STFS_DECLARE
};

// If libcurl is missing, fails with a message that says what to install.
const Libcurl& curl();

}  // namespace stfs::http
