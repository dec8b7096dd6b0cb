// The tensors that are shown: a checkpoint after `include=`, `exclude=`, `strip=` and `dtype=`.
// Immutable. A tensor is known by its position here.
#pragma once

#include "format/checkpoint.h"
#include "model/options.h"
#include "view/tensor.h"

namespace stfs {

class Catalog {
 public:
  Catalog(Checkpoint checkpoint, TreeOptions options);

  const Checkpoint& checkpoint() const { return checkpoint_; }
  const TreeOptions& options() const { return options_; }
  bool is_filtered() const { return !options_.include.empty() || !options_.exclude.empty(); }

  uint32_t size() const { return checkpoint_.tensors.size(); }
  const StoredTensor& stored(uint32_t index) const { return checkpoint_.tensors[index]; }
  const Source& source(uint32_t index) const { return stored(index).storage->source(); }

  // As shown, which is after `dtype=`.
  Dtype dtype(uint32_t index) const;
  uint64_t bytes(uint32_t index) const;
  Tensor tensor(uint32_t index) const;

  // The name, after "COMPONENT/" if it has one.
  std::string full_name(uint32_t index) const;

  struct Totals {
    uint64_t elements = 0;  // These stop at `max_size`.
    uint64_t bytes = 0;
  };
  const Totals& totals() const { return totals_; }
  std::string summary() const;  // "76 tensors, 81.9M parameters, 312.5 MiB"

  timespec modified() const;  // Of the newest source.

 private:
  std::string full_name(const StoredTensor& tensor) const;
  void filter();
  void strip();
  void warn_if_quantised();
  void add_up();

  Checkpoint checkpoint_;
  TreeOptions options_;
  Totals totals_;
};

}  // namespace stfs
