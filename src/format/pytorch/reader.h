// Reads what torch.save wrote, without Python and without running anything.
//
// A checkpoint is a pickle, which describes the saved object, and storages, which hold the numbers.
// A pickle is a program for a stack machine. Python's machine imports and calls whatever the
// program names; ours only writes down that a call was asked for. Reading takes four steps:
//
//   1. A container reader (zip_reader, stream_reader or tar_reader) finds the pickle, and learns
//      where each storage lies.
//   2. The Unpickler (../pickle) runs the program, and gives a graph of inert Values. A tensor is
//      there as a record: "call _rebuild_tensor_v2 with (storage '0', offset, shape, strides)".
//   3. The Rebuilder knows the calls that make tensors. It works out the storage, shape and strides
//      that each would give, and `place` proves that they stay inside the storage.
//   4. `flatten` walks the graph and names each tensor by the keys that lead to it:
//      {"model": {"fc": [w]}} gives "model.fc.0". Plain values become metadata the same way.
//
// The graph may have cycles, and a few shared references can stand for a vast tree. So each step
// pays a Budget for its memory and work, and the file is refused when that runs out.
#pragma once

#include "format/formats.h"
#include "format/pytorch/rebuilder.h"

namespace stfs {

Reader recognise_pytorch(std::string_view start);

// torch writes zips since version 1.6. It wrote streams before that, and tar archives at first.
void read_pytorch_zip(WeightFile& file, Findings& findings, Reserve& reserve);
void read_pytorch_stream(WeightFile& file, Findings& findings, Reserve& reserve);
void read_pytorch_tar(WeightFile& file, Findings& findings, Reserve& reserve);

// Stops after step 2, for a caller that knows what the saved object means.
void visit_pytorch_zip(WeightFile& file, Findings& findings, Reserve& reserve,
                       FunctionRef<void(pickle::Value saved, Rebuilder& rebuilder)> visit);

}  // namespace stfs
