#include "format/gguf/fields.h"

#include "base/error.h"
#include "base/limits.h"

namespace stfs::gguf {
namespace {

constexpr uint64_t least_tensor_size = 24;
constexpr uint64_t least_key_size = 13;

}  // namespace

Fields::Fields(const Source& source)
    : cursor_(source, 0, source.size()), end_(std::min(source.size(), max_header_size)) {
  cursor_.skip(magic.size());
  auto version = number<uint32_t>();
  is_big_endian_ = version % 0x10000 == 0;
  if (is_big_endian_) version = __builtin_bswap32(version);
  if (version != 2 && version != 3) {
    fail_damaged("{} is of GGUF version {}, and only versions 2 and 3 can be read; {}", path(),
                 version,
                 version == 1 ? "download a newer file, or convert the model again"
                              : "it is damaged, or newer than this program");
  }
  tensor_count_ = count_of("tensors", least_tensor_size);
  key_count_ = count_of("keys", least_key_size);
  check_tensor_count(path(), tensor_count_);
  check_key_count(path(), key_count_);
}

void Fields::refuse_count(uint64_t count, std::string_view things, uint64_t size) const {
  if (count <= cursor_.remaining() / size)
    check_header_size(path(), "header", position() + count * size);
  fail_damaged(
      "{} is cut short or damaged: at byte {} its header promises {} {}, but only {} bytes follow; "
      "download or copy it again",
      path(), position() - sizeof count, count, things, cursor_.remaining());
}

}  // namespace stfs::gguf
