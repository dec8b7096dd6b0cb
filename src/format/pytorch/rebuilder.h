// Recognises the calls by which a pickle would make tensors, and works out what they would make.
// Failures are phrases, as in torch_tensor.h.
#pragma once

#include "base/function_ref.h"
#include "format/pickle/unpickler.h"
#include "format/pytorch/torch_tensor.h"

namespace stfs {

// What a persistent id stands for, which each kind of file decides. A storage is the tensor of
// all its elements.
using PersistentLoad = FunctionRef<TorchTensor(pickle::Value id)>;

class Rebuilder {
 public:
  // The unpickler must have read all of the file's pickles.
  Rebuilder(WeightFile& file, pickle::Unpickler& unpickler, PersistentLoad load)
      : file_(file),
        unpickler_(unpickler),
        load_(load),
        is_used_(unpickler.persistent_ids().size()) {}

  // Also true of a tensor that cannot be shown.
  bool is_tensor(pickle::Value value) const;

  TorchTensor rebuild(pickle::Value tensor);

  // For a DTensor or a ShardedTensor: (function, class, the function's arguments, state). For any
  // other tensor, a missing value.
  static pickle::Value distributed_call(pickle::Value tensor);

  // Whether this tensor was rebuilt, or an attempt was made.
  bool is_accounted_for(pickle::Value tensor) const;
  // For a tensor that is reported and not shown, so that its storage is not reported again.
  void account_for(pickle::Value tensor);

  static const TorchDtype& dtype_named(pickle::Value dtype);

  // What Python code has attached to a tensor, or a missing value.
  static pickle::Value attributes_of(pickle::Value tensor);

  Budget& budget() const { return unpickler_.budget(); }

  // References to stored data that no rebuilt tensor has used.
  uint64_t unused_storages() const;

 private:
  TorchTensor unwrap(pickle::Value tensor, const TorchDtype*& converted_to);
  TorchTensor load(pickle::Value persistent);
  TorchTensor strided(pickle::Value arguments);
  TorchTensor call(std::string_view function, pickle::Value arguments);

  WeightFile& file_;
  pickle::Unpickler& unpickler_;
  PersistentLoad load_;
  std::vector<bool> is_used_;
};

}  // namespace stfs
