// A model as it was found: open sources, named tensors, metadata and warnings. The differences
// between formats end here, and every tensor has been proven to lie inside its storage.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/arena.h"
#include "io/source.h"
#include "tensor/kernels/encoding.h"
#include "tensor/layout.h"

namespace stfs {

// Small, since there may be millions. What it points to belongs to its WeightFile.
struct StoredTensor {
  std::string_view name;
  const Storage* storage = nullptr;
  uint64_t offset = 0;             // Of the first element, in bytes.
  const uint64_t* axes = nullptr;  // The shape; then, if it is strided, the strides in elements.
  uint16_t component = 0;
  uint8_t rank = 0;
  Dtype dtype = Dtype::u8;
  Encoding encoding;
  bool is_strided = false;

  std::span<const uint64_t> shape() const { return {axes, rank}; }

  Layout layout() const {
    return is_strided ? Layout::strided(shape(), {axes + rank, rank}) : Layout::row_major(shape());
  }
};

using Metadata = std::vector<std::pair<std::string, std::string>>;

// What a format's reader makes of one file. No name is repeated in it.
struct WeightFile {
  std::unique_ptr<const Source> source;
  std::vector<std::unique_ptr<const Storage>> decoded;  // Storages other than the source itself.
  Arena names;
  Arena axes;
  std::vector<StoredTensor> tensors;  // Moved to the Checkpoint when the file joins one.
  Metadata metadata;
  std::vector<std::string> warnings;
  bool is_damaged = false;  // Only with `partial`: something in it may have been left out.
  uint16_t component = 0;
};

struct Component {
  std::string path;    // In the mount, such as "unet"; empty for the top.
  std::string folder;  // Where its files were found.
};

// No name is repeated within a component.
struct Checkpoint {
  std::string path;  // The file, index or folder that was asked for, as an absolute path.
  bool is_folder = false;
  bool is_public = true;  // Everyone could read every file that it was made from.
  std::vector<WeightFile> files;
  std::vector<Component> components;
  std::vector<StoredTensor> tensors;
  std::vector<std::string> warnings;
};

struct ReadOptions {
  IoMode io = IoMode::automatic;
  bool partial = false;
  std::string variant;
};

}  // namespace stfs
