#include "content/offsets.h"

#include <algorithm>

#include "base/checked.h"
#include "base/error.h"

namespace stfs {

Offsets::Offsets(size_t count, FunctionRef<uint64_t(size_t)> length_of) : starts_(count + 1) {
  for (size_t i = 0; i < count; ++i) {
    const std::optional<uint64_t> end = checked_add(starts_[i], length_of(i));
    if (!end) fail(EFBIG, "the file's size overflows");
    starts_[i + 1] = *end;
  }
}

size_t Offsets::piece_at(uint64_t offset) const {
  return std::upper_bound(starts_.begin(), starts_.end(), offset) - starts_.begin() - 1;
}

void Offsets::for_each_piece(uint64_t offset, MutableBytes out,
                             FunctionRef<void(size_t, uint64_t, MutableBytes)> read) const {
  while (!out.empty()) {
    const size_t piece = piece_at(offset);
    const size_t length = std::min<uint64_t>(out.size(), starts_[piece + 1] - offset);
    read(piece, offset - starts_[piece], out.first(length));
    offset += length;
    out = out.subspan(length);
  }
}

}  // namespace stfs
