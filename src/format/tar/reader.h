// The regular files of a tar archive: ustar, with PAX or GNU extensions. Only headers are read.
#pragma once

#include <string_view>

#include "base/function_ref.h"
#include "io/source.h"

namespace stfs {

struct TarMember {
  std::string_view name;
  uint64_t offset;
  uint64_t size;  // As claimed: the last member of a cut archive passes the file's end.
};

// Visits the members until `visit` returns false. Throws Damage on a damaged header.
void for_each_tar_member(const Source& source, FunctionRef<bool(const TarMember&)> visit);

}  // namespace stfs
