#include "io/config.h"

#include "base/error.h"
#include "base/limits.h"
#include "json/encoding.h"
#include "json/reader.h"

namespace stfs {

json::Document read_config(const Source& source) {
  try {
    return {read_text_file(source, "config"), source.path()};
  } catch (const Damage&) {
    source.drop_cached_bytes();
    throw;
  }
}

std::string read_text_file(const Source& source, std::string_view what) {
  check_header_size(source.path(), what, source.size());
  std::string text = json::padded_text(source.size());
  source.read(0, mutable_bytes_of(text));
  source.verify();
  if (text.starts_with("version https://git-lfs")) {
    fail_damaged("{} is a Git LFS pointer, not the {}; run 'git lfs pull' in its repository",
                 source.path(), what);
  }
  return json::to_utf8(std::move(text));
}

}  // namespace stfs
