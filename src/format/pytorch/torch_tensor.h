// Storages and tensors as PyTorch describes them, and the proof that a tensor is in its storage.
//
// Here and in what rebuilds tensors, the message of a Damage or an Unsupported is a phrase to
// follow the tensor's name, such as "is sparse". The caller knows the name, and completes it.
#pragma once

#include "format/findings.h"
#include "format/pickle/value.h"
#include "format/pytorch/rebuilder.h"
#include "format/pytorch/torch_dtype.h"
#include "format/weight_file.h"

namespace stfs {

// A range that is proven to lie inside `bytes`.
struct TorchStorage {
  const Storage* bytes = nullptr;
  uint64_t offset = 0;
  uint64_t size = 0;
  const TorchDtype* dtype = nullptr;
  bool big_endian = false;

  // The legacy formats' views of a storage, in elements.
  TorchStorage part(pickle::Value first, pickle::Value count) const;
};

// A tensor as the pickle describes it, not yet checked. It counts in elements of the storage.
struct TorchTensor {
  TorchStorage storage;
  uint64_t first = 0;
  Shape shape;
  Shape strides;
  bool negated = false;
  bool conjugated = false;
  std::optional<pickle::Value> quantiser;    // (qscheme, scale, zero point), and perhaps an axis.
  const TorchDtype* converted_to = nullptr;  // What torch would cast it to on loading.
};

// The persistent id ('storage', type, key, device, count), with a view after it in legacy files.
struct StorageId {
  const TorchDtype* dtype;
  std::string key;
  uint64_t size;  // In bytes.
  pickle::Value view;

  // The storage, given the `stored_size` bytes that the file holds under the key.
  TorchStorage found_at(const Storage& bytes, uint64_t offset, uint64_t stored_size) const;
};

StorageId parse_storage_id(pickle::Value id);
const TorchDtype& dtype_of_storage_class(pickle::Value type);
std::string storage_key(pickle::Value key);

// A tuple of sizes or strides. A tuple with too many axes is cut to one more than the limit, so
// that it is still refused.
Shape parse_axes(pickle::Value tuple, std::string_view what);

TorchTensor whole_storage(const TorchStorage& storage);

// Proves every element to be inside the storage. The rank must be within the limit, and the result
// has no name yet.
StoredTensor place(TorchTensor tensor, Arena& axes);

class Rebuilder;

// Reads the scale and the zero point that `_rebuild_qtensor` is given. This never fails, since the
// stored integers can be shown even if the quantiser is not understood.
TorchQuantisation read_quantiser(pickle::Value quantiser, Rebuilder& rebuilder, Arena& arena);

}  // namespace stfs
