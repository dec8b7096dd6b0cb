// The pickle that lists a torch.distributed.checkpoint's tensors, their chunks, and the range of a
// data file that holds each chunk.
#pragma once

#include "distributed/dcp_data_file.h"

namespace stfs {

// What it points to lasts for one call of the visitor.
struct DcpListing {
  struct Location {
    std::string_view file;  // As it is spelled there.
    ByteRange range;
  };
  struct Chunk {
    std::span<const uint64_t> start;
    std::span<const uint64_t> sizes;
    std::optional<Location> location;
  };

  std::string_view name;
  bool is_tensor = false;  // Otherwise it is a pickled value, in a single chunk.
  std::string_view dtype;  // As torch names it.
  Shape shape;
  std::optional<Shape> true_shape;  // If Megatron has stored it as a grid of flattened blocks.
  std::vector<Chunk> chunks;
};

// Visits each entry, in the order of the state dict. Throws Damage if the file is not such a
// pickle.
void read_dcp_metadata(const Source& source, Reserve& reserve,
                       FunctionRef<void(const DcpListing&)> visit);

}  // namespace stfs
