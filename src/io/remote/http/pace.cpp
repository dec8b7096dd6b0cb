#include "io/remote/http/pace.h"

#include "base/text.h"

namespace stfs::http {
namespace {

constexpr uint64_t least_bytes_per_timeout = 4 * KiB;

}  // namespace

void Pace::count(uint64_t bytes) {
  bytes_ += bytes;
  if (bytes_ >= least_bytes_per_timeout) restart();
}

void Pace::restart() {
  *this = Pace(timeout_);
}

void Pace::check(const Url& url) const {
  if (std::chrono::steady_clock::now() - start_ <= timeout_) return;
  throw Transient(
      fmt::format("{} sent {} {:g} s; try again, or raise HF_HUB_DOWNLOAD_TIMEOUT", url.origin(),
                  bytes_ == 0 ? "nothing for" : fmt::format("only {} in", plural(bytes_, "byte")),
                  timeout_.count()));
}

}  // namespace stfs::http
