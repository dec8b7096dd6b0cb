#include "io/storage.h"

#include <algorithm>

#include "base/checked.h"
#include "base/scratch.h"
#include "io/source.h"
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

}  // namespace stfs
