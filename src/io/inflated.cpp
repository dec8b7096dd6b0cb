#include "io/inflated.h"

#define ZLIB_CONST
#include <libdeflate.h>
#include <zlib.h>

#include <algorithm>
#include <new>

#include "base/checked.h"
#include "base/error.h"
#include "base/scratch.h"
#include "runtime/cancellation.h"

namespace stfs {
namespace {

constexpr uint64_t block_size = 256 * KiB;
constexpr uint64_t input_size = 64 * KiB;

constexpr uint64_t decoder_size = 40 * KiB;
constexpr uint64_t restarts_per_stream = 128;
constexpr uint64_t closest_restarts = 4;  // In blocks.

}  // namespace

// zlib's state at the start of a block.
class Inflated::Decoder {
 public:
  Decoder() { check_start(inflateInit2(&zlib_, -MAX_WBITS)); }
  Decoder(const Decoder& other) : block_(other.block_), taken_(other.taken_), crc_(other.crc_) {
    check_start(inflateCopy(&zlib_, const_cast<z_stream*>(&other.zlib_)));
  }
  Decoder& operator=(const Decoder&) = delete;
  ~Decoder() { inflateEnd(&zlib_); }

  uint64_t block() const { return block_; }

  void decode_block(const Source& source, const DeflateStream& stream, MutableBytes out) {
    const auto refuse = [&](std::string_view problem) {
      source.verify();
      throw Damage(fmt::format("{}: the compressed member at byte {} is damaged ({}); download or "
                               "copy it again",
                               source.path(), stream.offset, problem),
                   EIO);
    };
    zlib_.next_out = reinterpret_cast<Bytef*>(out.data());
    zlib_.avail_out = out.size();
    while (zlib_.avail_out > 0) {
      const int status = feed(source, stream);
      if (status == Z_MEM_ERROR) throw std::bad_alloc();
      if (status == Z_DATA_ERROR) refuse(zlib_.msg);
      if (status != Z_OK && zlib_.avail_out > 0) refuse("it ends early");
    }
    crc_ = libdeflate_crc32(crc_, out.data(), out.size());
    const bool is_last = ++block_ * block_size >= stream.size;
    if (is_last && stream.crc != 0 && stream.crc != crc_) refuse("its CRC is wrong");
    // Nothing may be kept that was decoded from another version of the file.
    source.verify();
  }

 private:
  static void check_start(int status) {
    if (status != Z_OK) throw std::bad_alloc();
  }

  int feed(const Source& source, const DeflateStream& stream) {
    const Scratch input(std::min(input_size, stream.stored_size - taken_));
    source.read(stream.offset + taken_, input.bytes());
    zlib_.next_in = reinterpret_cast<const Bytef*>(input.data());
    zlib_.avail_in = input.bytes().size();
    const int status = inflate(&zlib_, Z_NO_FLUSH);
    taken_ += input.bytes().size() - zlib_.avail_in;
    return status;
  }

  z_stream zlib_{};
  uint64_t block_ = 0;
  uint64_t taken_ = 0;
  uint32_t crc_ = 0;
};

struct Inflated::Block {
  uint64_t number;
  std::string bytes;
  std::shared_ptr<const Decoder> next;
};

// The kernel's read-ahead arrives out of order, by up to 8 MiB.
constinit const Cache<const Inflated::Block> Inflated::blocks(28 * MiB);
constinit const Cache<const Inflated::Decoder> Inflated::restarts(13 * MiB);

Inflated::~Inflated() {
  blocks.forget(this);
  restarts.forget(this);
}

void Inflated::read(uint64_t offset, MutableBytes out) const {
  if (!fits_inside(offset, out.size(), size())) {
    fail(EIO, "{}: a read passes the end of a compressed member", source_.path());
  }
  while (!out.empty()) {
    const std::shared_ptr<const Block> found = block(offset / block_size);
    const Bytes rest = bytes_of(found->bytes).subspan(offset % block_size);
    const size_t length = std::min(rest.size(), out.size());
    std::copy_n(rest.data(), length, out.data());
    offset += length;
    out = out.subspan(length);
  }
}

std::shared_ptr<const Inflated::Block> Inflated::block(uint64_t number) const {
  std::shared_ptr<const Block> reached = blocks.at_or_before({this, number});
  if (reached && reached->number == number) return reached;
  const std::shared_ptr<const Decoder> restart = restarts.at_or_before({this, number});
  if (!reached || (restart && restart->block() > reached->number)) {
    reached = next_block(restart.get());
  }
  while (reached->number < number) reached = next_block(reached->next.get());
  return reached;
}

// Without a decoder, the first block.
std::shared_ptr<const Inflated::Block> Inflated::next_block(const Decoder* from) const {
  const uint64_t number = from != nullptr ? from->block() : 0;
  const uint64_t length = std::min(block_size, size() - number * block_size);
  Cancellation::check();
  return blocks.get({this, number}, length + decoder_size, [&] {
    auto decoder = from != nullptr ? std::make_shared<Decoder>(*from) : std::make_shared<Decoder>();
    std::string bytes(length, '\0');
    decoder->decode_block(source_, stream_, mutable_bytes_of(bytes));
    const uint64_t spacing = std::max(closest_restarts, size() / block_size / restarts_per_stream);
    if (decoder->block() % spacing == 0)
      restarts.get({this, decoder->block()}, decoder_size, [&] { return decoder; });
    return std::make_shared<Block>(Block{number, std::move(bytes), std::move(decoder)});
  });
}

}  // namespace stfs
