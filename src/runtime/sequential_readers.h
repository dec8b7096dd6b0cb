// The one detector of sequential reads. A read does not say whose it is, so a reader is known by
// where it has got to. What is done ahead of a reader depends on what a read costs:
//
//   A computed content    its next pieces are made on other cores   content/read_ahead.h
//   A transposed array    its next band is made                     view/bands.h
//   A remote file         its next bytes are requested              io/remote/remote_source.h
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

namespace stfs {

// For one thread at a time.
class SequentialReaders {
 public:
  struct Reader {
    uint64_t end = 0;     // Of its furthest read.
    uint64_t length = 0;  // How much it has read.
    uint64_t before = 0;  // The same without its furthest read, so that one large read is no sign.
    uint64_t frontier = 0;  // For the caller: the end of what was begun ahead of it.
  };

  // A reader may skip `gap`. Its reads may overtake each other by as much as it has read, up to
  // `reordering`.
  SequentialReaders(uint64_t gap, uint64_t reordering) : gap_(gap), reordering_(reordering) {}

  // The reader whom this read continues, or a new one in place of the longest idle.
  Reader& follow(uint64_t offset, uint64_t length) {
    const auto is_continued = [&](const Reader& reader) {
      const uint64_t slack = std::min(reader.length, reordering_);
      return offset + slack >= reader.end && offset <= reader.end + gap_ + slack / 2;
    };
    auto* found = std::find_if(readers_.begin(), readers_.end() - 1, is_continued);
    if (!is_continued(*found)) *found = {offset};
    std::rotate(readers_.begin(), found, found + 1);

    Reader& reader = readers_.front();
    if (offset + length > reader.end) {
      reader.before = reader.length;
      reader.length += std::min(offset + length - reader.end, length + gap_);
      reader.end = offset + length;
    }
    return reader;
  }

 private:
  uint64_t gap_;
  uint64_t reordering_;
  std::array<Reader, 16> readers_;  // The most recent first.
};

// The kernel's read-ahead arrives out of order by up to this many bytes.
inline constexpr uint64_t kernel_reordering = uint64_t{8} << 20;

}  // namespace stfs
