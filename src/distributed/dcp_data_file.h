// One .distcp file. Each piece in it is a whole torch.save zip, or else the file ends with one
// safetensors file that holds them all. Only those say where a piece's values lie, and in what
// order, so they are read when the piece first is.
#pragma once

#include "format/formats.h"
#include "runtime/lazy.h"
#include "tensor/tiling.h"

namespace stfs {

struct ByteRange {
  uint64_t offset;
  uint64_t length;
};

// What .metadata says of a piece.
struct DcpPiece {
  std::string_view name;
  Dtype dtype;
  Region region;
  ByteRange range;
};

class DcpDataFile {
 public:
  explicit DcpDataFile(const Source& source) : source_(source) {}

  const Source& source() const { return source_; }

  // While .metadata is read: adds a range that it lists.
  void add_piece(ByteRange range);
  void add_value(std::string_view name, ByteRange range);
  uint64_t listed_end() const { return listed_end_; }

  // Throws Damage unless the file holds that very piece there.
  Tensor open(const DcpPiece& piece) const;

  Metadata read_values() const;
  std::vector<Checksum> list_checksums() const;

 private:
  struct SafetensorsPart {
    WeightFile file;
    std::map<std::string_view, const StoredTensor*> tensors;
    std::map<std::string, Shape, std::less<>> starts;
  };

  bool is_zip(ByteRange range) const;
  WeightFile read_inner_file(ByteRange range) const;
  SafetensorsPart read_safetensors_part() const;

  const Source& source_;
  std::vector<ByteRange> pieces_;
  std::vector<std::pair<std::string, ByteRange>> values_;
  uint64_t listed_end_ = 0;
  Lazy<SafetensorsPart> safetensors_{[this] { return read_safetensors_part(); }};
};

}  // namespace stfs
