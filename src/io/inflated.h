// A deflated part of a source, readable at any offset. Deflate decodes only from front to back, so
// recent blocks are kept, and so is the decoder's state at spaced points. All of these storages
// share about 40 MiB of the budget, however many and however large they are.
#pragma once

#include <memory>

#include "io/source.h"
#include "runtime/cache.h"

namespace stfs {

// Where the stream lies in the source, and what it must decode to.
struct DeflateStream {
  uint64_t offset;
  uint64_t stored_size;
  uint64_t size;
  uint32_t crc;  // Zero if the writer left it out.
};

class Inflated final : public Storage {
 public:
  // Deflate cannot compress by more than this, so a header that claims more is false.
  static constexpr uint64_t best_ratio = 1032;

  Inflated(const Source& source, const DeflateStream& stream) : source_(source), stream_(stream) {}
  ~Inflated() override;

  const Source& source() const override { return source_; }
  uint64_t size() const override { return stream_.size; }
  bool is_stream() const override { return true; }
  std::optional<uint64_t> offset_in_source(uint64_t /*offset*/) const override {
    return stream_.offset;
  }

  // Fails with EIO on a damaged stream. The CRC is checked when the last block is decoded.
  void read(uint64_t offset, MutableBytes out) const override;

 private:
  class Decoder;
  struct Block;
  static const Cache<const Block> blocks;
  static const Cache<const Decoder> restarts;

  std::shared_ptr<const Block> block(uint64_t number) const;
  std::shared_ptr<const Block> next_block(const Decoder* from) const;

  const Source& source_;
  const DeflateStream stream_;
};

}  // namespace stfs
