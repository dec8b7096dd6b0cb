// Finds the data of a file that is one unformatted sequential record. writer.cpp has the layout.
#pragma once

#include "format/weight_file.h"

namespace stfs {

struct RecordData {
  const Storage* storage;  // The file keeps it.
  uint64_t offset;
  uint64_t size;
};

// Only the markers are read. Throws Damage with a phrase such as "holds more than one record".
RecordData read_fortran_record(WeightFile& file, bool big_endian);

}  // namespace stfs
