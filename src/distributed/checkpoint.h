// Checkpoints that training wrote in pieces, one set for each rank.
//
// A reader here only lists each tensor's pieces: where each lies in the whole, in which file, and
// how to open it. `Checkpoint::add` proves that they cover the tensor exactly once, and makes them
// JoinedElements (view/joined_elements.h). From there on it is a tensor like any other.
//
//   dcp.cpp     torch.distributed.checkpoint, which Megatron's torch_dist is too
//   ranks.cpp   a file for each rank: DTensors, ShardedTensors, or sharded safetensors
//   zero.cpp    DeepSpeed's ZeRO
#pragma once

#include "format/formats.h"
#include "io/folder.h"
#include "view/joined_elements.h"

namespace stfs {

// One tensor's pieces, as a reader comes to know them.
class PieceList {
 public:
  PieceList(std::string_view name, Dtype dtype, Shape shape)
      : name_(name), dtype_(dtype), tiling_(std::move(shape)) {}

  // Pieces are numbered from 0, in this order.
  void add(std::span<const uint64_t> start, std::span<const uint64_t> sizes, const Source& file);
  // The tensor will be reported as damaged, with this phrase.
  void reject(std::string reason);

  const Shape& shape() const { return tiling_.shape(); }

 private:
  friend class Checkpoint;

  std::string name_;
  Dtype dtype_;
  Tiling tiling_;
  std::vector<const Source*> files_;
  std::string rejection_;
};

class Checkpoint {
 public:
  struct Whole {
    std::string name;
    Tensor tensor;
  };

  // `path` is what messages call it.
  Checkpoint(std::string path, Findings& findings) : path_(std::move(path)), findings_(findings) {}

  const std::string& path() const { return path_; }

  // Null if the tensor is reported and left out. The pointer lasts until the next call. `files`
  // must have a file by now.
  Tensor* add(PieceList pieces, std::function<Tensor(uint32_t piece)> open);

  std::vector<WeightFile> files;  // They own the bytes, and list no tensors.
  std::vector<Whole> tensors;     // Tied names share their elements.

 private:
  std::string path_;
  Findings& findings_;
  uint64_t piece_count_ = 0;
};

// A trainer's plain values belong in .model/metadata.json, and not in the header of an export.
void keep_metadata_from_exports(WeightFile& file);

// What a reader needs besides its files' names.
struct CheckpointSite {
  const Folder& folder;
  const Folder& config_folder;
  bool partial;
  Findings& findings;
  Reserve& reserve;

  // Calls `work` for each of `count` files, side by side.
  void for_each_file(size_t count, FunctionRef<void(size_t)> work) const;
};

// `names` is ".metadata", or each rank's own.
Checkpoint read_dcp(const CheckpointSite& site, std::span<const std::string> names);

// `names` are the optimizer's and the model's files of one tensor-parallel rank.
Checkpoint read_zero(const CheckpointSite& site, std::span<const std::string> names);

// Whether the file holds pieces of larger tensors, which only its fellow ranks' files complete.
bool holds_pieces(const WeightFile& file);
// `files` are in the order of their ranks.
Checkpoint join_ranks(const CheckpointSite& site, std::vector<WeightFile> files);

}  // namespace stfs
