// What a format's reader makes of one file. The differences between formats end here, and every
// tensor has been proven to lie inside its storage.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "base/arena.h"
#include "format/findings.h"
#include "io/source.h"
#include "tensor/kernels/encoding.h"
#include "view/tensor.h"

namespace stfs {

// Small, since there may be millions. What it points to belongs to its WeightFile.
struct StoredTensor {
  std::string_view name;
  const Storage* storage = nullptr;
  uint64_t offset = 0;             // Of the first element, in bytes.
  const uint64_t* axes = nullptr;  // The shape; then, if it is strided, the strides in elements.
  uint8_t rank = 0;
  Dtype dtype = Dtype::u8;
  std::optional<Dtype> converted_to;  // If the tensor has another dtype than its stored values.
  Encoding encoding;
  bool is_strided = false;

  std::span<const uint64_t> shape() const { return {axes, rank}; }
  Tensor tensor() const;
};

// What one rank's file holds of a tensor that training spread over several.
struct RankShare {
  struct Piece {
    Shape start;
    StoredTensor values;
  };

  Dtype dtype;
  Shape shape;                // Of the whole.
  std::string plan;           // How it was cut, on which all ranks of one save agree.
  uint64_t fewest_ranks = 0;  // That the run can have had.
  std::vector<Piece> pieces;
};

// What makes real values of one of PyTorch's quantised tensors: (integer - zero point) * scale.
struct TorchQuantisation {
  std::string_view name;
  bool is_understood = false;
  float scale = 1;
  float zero_point = 0;
  std::optional<uint64_t> axis;  // With an axis, each position along it has its own of these two:
  StoredTensor scales, zero_points;
};

using Metadata = std::vector<std::pair<std::string, std::string>>;

// A part of a file, and the CRC-32 that the file gives for it.
struct Checksum {
  std::string part;  // Such as "the member 'archive/data/3'".
  uint32_t crc;
  const Storage* storage;
  uint64_t offset;
  uint64_t size;
  std::unique_ptr<const Storage> decoded;  // Owns `storage`, unless that is the source.
};

// What a file says of the set that it belongs to.
struct FilePart {
  uint64_t number;  // From 0.
  uint64_t count;
  std::optional<uint64_t> tensors_in_all;
};

struct WeightFormat;

// No name is repeated in it.
struct WeightFile {
  SourcePtr source;
  const WeightFormat* format = nullptr;
  std::optional<FilePart> part;                         // Nothing unless there are several.
  std::vector<std::unique_ptr<const Storage>> decoded;  // Storages other than the source itself.
  Arena arena;                                          // For the tensors' names and axes.
  Metadata metadata;
  // Null unless some values, such as a vocabulary, are too long to keep. It gives all of them.
  std::function<Metadata(const Source&)> read_all_metadata;
  std::vector<TorchQuantisation> quantisations;
  // Null if the format has no checksums. Only `check` and `export` want them, so they are not kept
  // from the first read.
  std::function<std::vector<Checksum>(const Source&)> list_checksums;
  bool has_unshown_state = false;  // Such as an optimizer's moments, which no export reads.
  bool gives_only_names = false;   // As the base of like= does. Nothing verifies its values.
  // By name. For each of these, `tensors` has only an empty stand-in, which keeps its place.
  std::map<std::string_view, RankShare> shares;
  // These two move to the catalog when the file joins one.
  std::vector<StoredTensor> tensors;
  std::vector<Finding> findings;
};

// Reports as damage each name that a header gives to two tensors, since nothing says which tensor
// counts. Both tensors lose their storage.
void reject_repeated_names(WeightFile& file, Findings& findings);

}  // namespace stfs
