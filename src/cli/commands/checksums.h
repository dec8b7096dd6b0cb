// Verifies the CRCs that a model's files hold.
#pragma once

#include "model/catalog.h"

namespace stfs {

// A sentence for each one that is wrong. Filters do not apply: a CRC covers a part of a file.
// The parts that hold `unreadable` tensors are passed over, since those are reported already.
std::vector<std::string> verify_checksums(const Catalog& catalog,
                                          std::span<const uint32_t> unreadable, int progress_fd);

}  // namespace stfs
