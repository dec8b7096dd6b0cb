// Fortran's unformatted sequential records.
#pragma once

#include <cstdint>
#include "content/content.h"
#include "format/weight_file.h"

namespace stfs {

// What the reader and the writer of Fortran's records share.
inline constexpr uint64_t marker_size = sizeof(int32_t);

// Finds the data of a file that is one unformatted sequential record. writer.cpp has the layout.
struct RecordData {
  const Storage* storage;  // The file keeps it.
  uint64_t offset;
  uint64_t size;
};

// Only the markers are read. Throws Damage with a phrase such as "holds more than one record".
RecordData read_fortran_record(WeightFile& file, bool big_endian);

// One unformatted sequential record, as gfortran writes it.
inline constexpr uint64_t gfortran_subrecord_size = 2'147'483'639;

ContentPtr make_fortran_record(ContentPtr data, bool big_endian,
                               uint64_t subrecord_size = gfortran_subrecord_size);

}  // namespace stfs
