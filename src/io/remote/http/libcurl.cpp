#include "io/remote/http/libcurl.h"

#include <dlfcn.h>

#include "base/error.h"

namespace stfs::http {
namespace {

template <class Function>
void find(void* library, const char* name, Function& function) {
  function = library != nullptr ? reinterpret_cast<Function>(dlsym(library, name)) : nullptr;
  if (function != nullptr) return;
  fail(ENOTSUP,
       "a remote model needs libcurl 7.68 or later ({}); on Debian, run: apt-get install libcurl4",
       dlerror());
}

Libcurl load() {
  void* library = dlopen("libcurl.so.4", RTLD_NOW | RTLD_LOCAL);
  Libcurl functions{};
#define STFS_FIND(name) find(library, "curl_" #name, functions.name);
  STFS_CURL_FUNCTIONS(STFS_FIND)
#undef STFS_FIND
  if (functions.global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK) fail(EIO, "libcurl cannot start");
  return functions;
}

}  // namespace

const Libcurl& curl() {
  static const Libcurl functions = load();
  return functions;
}

}  // namespace stfs::http
