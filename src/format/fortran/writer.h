// One unformatted sequential record, as gfortran writes it.
#pragma once

#include "content/content.h"

namespace stfs {

inline constexpr uint64_t gfortran_subrecord_size = 2'147'483'639;

ContentPtr make_fortran_record(ContentPtr data, bool big_endian,
                               uint64_t subrecord_size = gfortran_subrecord_size);

}  // namespace stfs
