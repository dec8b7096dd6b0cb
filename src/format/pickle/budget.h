// What reading one file's pickles may cost. Compression and shared references let a few bytes ask
// for any amount of work, so each step is paid for, in the bytes of memory that it could take.
#pragma once

#include "io/source.h"

namespace stfs {

class Budget {
 public:
  explicit Budget(const Source& source);

  // Fails with EFBIG when it runs out.
  void spend(uint64_t bytes) {
    if (bytes > left_) refuse();
    left_ -= bytes;
  }

 private:
  [[noreturn]] void refuse() const;

  const Source& source_;
  uint64_t left_;
};

}  // namespace stfs
