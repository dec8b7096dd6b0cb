#include "io/source.h"

#include <algorithm>

#include "base/checked.h"
#include "base/error.h"
#include "base/scratch.h"
#include "base/sha256.h"
#include "io/touch_mapping.h"

namespace stfs {

void Storage::for_each_piece(uint64_t offset, uint64_t length, FunctionRef<void(Bytes)> consume,
                             FunctionRef<void(uint64_t)> on_progress) const {
  constexpr uint64_t piece_size = 256 * KiB;
  const Scratch buffer(piece_size);
  // A range that passes the end goes to `read`, which says so.
  const bool is_mapped = mapping() != nullptr && fits_inside(offset, length, size());
  for (const uint64_t end = offset + length; offset < end; offset += piece_size) {
    const size_t count = std::min(piece_size, end - offset);
    if (is_mapped) {
      touch_mapping(*this, [&] { consume({mapping() + offset, count}); });
    } else {
      read(offset, buffer.bytes().first(count));
      consume(buffer.bytes().first(count));
    }
    on_progress(count);
  }
  source().verify();
}

void Source::read(uint64_t offset, MutableBytes out) const {
  if (fits_inside(offset, out.size(), size())) return fetch(offset, out);
  throw Damage(
      fmt::format("{}: {} bytes were expected at offset {}, but the file has {}; it is cut short",
                  path_, out.size(), offset, size()),
      EIO);
}

std::string Source::read_string(uint64_t offset, size_t length) const {
  // A length that is past the end allocates nothing, and still fails in `read`.
  std::string text(std::min<uint64_t>(length, size() + 1), '\0');
  read(offset, mutable_bytes_of(text));
  return text;
}

bool Source::has_published_sha256(FunctionRef<void(uint64_t)> on_progress) const {
  if (hash_state_ == HashState::unknown) {
    Sha256 hash;
    for_each_piece(
        0, size(), [&](Bytes piece) { hash.add(piece); }, on_progress);
    hash_state_ = hash.finish_hex() == published_sha256() ? HashState::right : HashState::wrong;
  } else {
    on_progress(size());
  }
  return hash_state_ == HashState::right;
}

}  // namespace stfs
