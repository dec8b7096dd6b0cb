// All that decides what a Tree shows. options/table.cpp spells it.
#pragma once

#include "model/options.h"

namespace stfs {

struct TreeOptions {
  ReadOptions read;
  EditOptions edit;
  bool nested = false;
};

}  // namespace stfs
