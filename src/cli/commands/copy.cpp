#include "cli/commands/copy.h"

#include <algorithm>

#include "base/scratch.h"
#include "base/unicode.h"

namespace stfs {

void copy(const Content& content, Output& out, ProgressBar* progress) {
  const uint64_t size = content.size();
  const Scratch buffer(std::min(size, 1 * MiB));
  std::string unfinished;  // A character that was cut in two would be escaped.
  for (uint64_t offset = 0; offset < size;) {
    MutableBytes piece = buffer.bytes().first(std::min(buffer.bytes().size(), size - offset));
    piece = piece.first(content.first_part(offset, piece.size()));
    content.read(offset, piece);
    offset += piece.size();
    if (out.terminal()) {
      const std::string text = unfinished.append(text_of(piece));
      const size_t whole = text.size() - (offset < size ? unfinished_length(text) : 0);
      out.write_text(text.substr(0, whole));
      unfinished = text.substr(whole);
    } else {
      out.write(text_of(piece));
    }
    if (content.cost() == Cost::whole_pass) out.flush();
    if (progress != nullptr) progress->advance(piece.size());
  }
}

}  // namespace stfs
