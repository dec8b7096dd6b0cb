// A zip checkpoint, through to the bytes of its tensors and its exports.
#include "fuzz/checkpoint.h"

namespace stfs::test::zip_fuzzer {

void fuzz(std::string_view input) {
  if (input.starts_with("PK")) mount_and_read(input);
}

const Registration registration("zip", fuzz);

}  // namespace stfs::test::zip_fuzzer
