// What DeepSpeed's two kinds of file say about the weights.
#pragma once

#include "format/formats.h"

namespace stfs {

// One rank's flat partitions of the F32 weights.
struct ZeroOptimizerFile {
  uint64_t stage = 0;
  uint64_t rank_count = 0;
  std::vector<StoredTensor> partitions;  // In stages 1 and 2, one for each group.
  std::vector<Shape> paddings;           // After each parameter of each group; may be empty.
  // Where in its partition each parameter's fragment starts. Not every version records it.
  std::map<std::string, uint64_t, std::less<>> fragment_starts;
};

struct ZeroModelFile {
  using Shapes = std::vector<std::pair<std::string, Shape>>;
  using Tensors = std::vector<StoredTensor>;

  std::vector<Shapes> groups;  // Of the trained parameters, in the order of the partitions.
  Shapes frozen_shapes;
  Tensors frozen_fragments;
  Tensors module;  // The state dict, in which stage 3 leaves only placeholders for parameters.
  std::vector<std::string> buffer_names;
  std::vector<std::pair<std::string, std::string>> aliases;  // Each with the name that it repeats.
  int64_t step = 0;
};

// Each is given a file whose source is open, which then owns the tensors' names and axes.
ZeroOptimizerFile read_zero_optimizer_file(WeightFile& file, Reserve& reserve);
ZeroModelFile read_zero_model_file(WeightFile& file, Reserve& reserve);

}  // namespace stfs
