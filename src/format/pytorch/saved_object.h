// What the three kinds of PyTorch file share: the pickle of whatever was given to torch.save. Its
// tensors and plain values are named by joining the keys and positions that lead to them with dots.
#pragma once

#include "format/findings.h"
#include "format/pytorch/rebuilder.h"

namespace stfs {

// Fills in the file's tensors. Each container is examined once however often it is referred to, and
// the limits are checked before any name is made.
void flatten(pickle::Value top, Rebuilder& rebuilder, Budget& budget, WeightFile& file,
             Findings& findings);

// Fills in the file's metadata with numbers and strings, such as the epoch. The shallowest values
// come first, and are the ones kept if there are too many.
void collect_plain_values(pickle::Value top, const Rebuilder& rebuilder, WeightFile& file,
                          Findings& findings, Pool& pool);

// Fills in the file's tensors and metadata.
inline void read_saved_object(pickle::Value saved, pickle::Unpickler& unpickler,
                              PersistentLoad load, WeightFile& file, Findings& findings) {
  unpickler.budget().extend_for_names(unpickler.bytes_read());
  Rebuilder rebuilder(file, unpickler, load);
  flatten(saved, rebuilder, unpickler.budget(), file, findings);
  collect_plain_values(saved, rebuilder, file, findings, unpickler.budget().reserve().metadata);
}

}  // namespace stfs
