// What the three kinds of PyTorch file share: the pickle of whatever was given to torch.save.
#pragma once

#include "format/findings.h"
#include "format/pytorch/flatten.h"
#include "format/pytorch/plain_values.h"

namespace stfs {

// Fills in the file's tensors and metadata.
inline void read_saved_object(pickle::Value saved, pickle::Unpickler& unpickler,
                              PersistentLoad load, WeightFile& file, Findings& findings) {
  unpickler.budget().extend_for_names(unpickler.bytes_read());
  Rebuilder rebuilder(file, unpickler, load);
  flatten(saved, rebuilder, unpickler.budget(), file, findings);
  collect_plain_values(saved, rebuilder, file, findings, unpickler.budget().reserve().metadata);
}

}  // namespace stfs
