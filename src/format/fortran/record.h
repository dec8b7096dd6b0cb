// Reads and writes a file that is one of Fortran's unformatted sequential records. record.cpp
// describes the layout.
#pragma once

#include <cstdint>

#include "content/content.h"
#include "format/weight_file.h"

namespace stfs {

// Where the data of a record lies.
struct RecordData {
  const Storage* storage;  // The file keeps it.
  uint64_t offset;
  uint64_t size;
};

// Only the markers are read. Throws Damage with a phrase such as "holds more than one record".
RecordData read_fortran_record(WeightFile& file, bool big_endian);

// gfortran cuts a longer record into subrecords of this size.
inline constexpr uint64_t gfortran_subrecord_size = 2'147'483'639;

ContentPtr make_fortran_record(ContentPtr data, bool big_endian,
                               uint64_t subrecord_size = gfortran_subrecord_size);

}  // namespace stfs
