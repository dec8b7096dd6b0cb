// All that decides what a Tree shows. options/table.cpp spells it.
#pragma once

#include "export/exports.h"

namespace stfs {

struct TreeOptions {
  ReadOptions read;
  EditOptions edit;
  ExportOptions exports;
  bool nested = false;

  // Whether any option changes the exported bytes.
  bool shapes_exports() const {
    return !edit.is_empty() || !exports.is_empty() || !read.variant.empty() || read.partial;
  }
};

}  // namespace stfs
