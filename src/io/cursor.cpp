#include "io/cursor.h"

#include <algorithm>

#include "base/error.h"

namespace stfs {

void Cursor::require(uint64_t count) const {
  if (count <= remaining()) return;
  fail_damaged(
      "{} is cut short or damaged: a record needs {} more bytes, but {} are left; download or "
      "copy it again",
      storage_.source().path(), count, remaining());
}

void Cursor::refill(uint64_t count) {
  require(count);
  ahead_ = {};
  buffer_.resize(std::clamp(next_fetch_, count, remaining()));
  storage_.read(position_, mutable_bytes_of(buffer_));
  ahead_ = buffer_;
  next_fetch_ = std::min(2 * next_fetch_, largest_fetch);
}

std::string Cursor::take_copy(uint64_t count) {
  require(count);
  std::string copy(count, '\0');
  storage_.read(position_, mutable_bytes_of(copy));
  skip(count);
  return copy;
}

void Cursor::skip(uint64_t count) {
  require(count);
  if (count > ahead_.size()) next_fetch_ = first_fetch;
  ahead_.remove_prefix(std::min<uint64_t>(count, ahead_.size()));
  position_ += count;
}

}  // namespace stfs
