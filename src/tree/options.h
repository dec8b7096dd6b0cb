// All that decides what a Tree shows. options/table.cpp spells it.
#pragma once

#include "model/options.h"

namespace stfs {

struct ExportOptions {
  std::optional<uint64_t> shard_size;
  bool tied_once = false;
  std::vector<std::pair<std::string, std::string>> metadata;  // An empty value removes the key.
  bool force = false;  // Allows an export that would be refused. It changes no byte of one.

  bool is_empty() const { return !shard_size && !tied_once && metadata.empty(); }
};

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
