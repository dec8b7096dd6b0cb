// The header of a .npy file: a magic number, a version, a length, and the text of a Python dict,
// such as {'descr': '<f4', 'fortran_order': False, 'shape': (3, 4), }. Nothing is evaluated.
#pragma once

#include <string>

#include "io/source.h"
#include "tensor/dtype.h"

namespace stfs {

inline constexpr std::string_view npy_magic = "\x93NUMPY";

struct NpyHeader {
  std::string type;  // Such as "<f4". Empty for records, whose type is a list of fields.
  bool has_objects = false;
  bool is_column_major = false;
  Shape shape;
  uint64_t size = 0;  // The data follows.
};

// Reads the start of `size` bytes at `offset`. Throws Damage with a phrase such as "is cut short".
NpyHeader read_npy_header(const Storage& storage, uint64_t offset, uint64_t size);

}  // namespace stfs
