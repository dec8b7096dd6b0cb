// All that decides what a Tree shows. options/table.cpp spells it.
#pragma once

#include "export/exports.h"

namespace stfs {

struct TreeOptions {
  ReadOptions read;
  EditOptions edit;
  ExportOptions exports;
  bool nested = false;

  // Whether the same files could have given other exports under the same names.
  bool shapes_exports() const {
    return !edit.is_empty() || !exports.is_empty() || !read.variant.empty() || read.partial;
  }
};

}  // namespace stfs
