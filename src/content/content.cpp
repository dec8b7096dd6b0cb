#include "content/content.h"

#include <algorithm>

#include "base/scratch.h"
#include "runtime/cancellation.h"

namespace stfs {

void scan(const Content& content, uint64_t offset, uint64_t length,
          FunctionRef<void(Bytes)> visit) {
  const Scratch buffer(std::min(length, 256 * KiB));
  while (length > 0) {
    Cancellation::check();
    const MutableBytes piece = buffer.bytes().first(std::min(length, buffer.bytes().size()));
    content.read(offset, piece);
    visit(piece);
    offset += piece.size();
    length -= piece.size();
  }
}

}  // namespace stfs
