// Extended attributes. All of those given here fit the kernel's limits, singly and as a list.
#pragma once

#include <string>
#include <vector>

#include "model/catalog.h"
#include "render/formats.h"

namespace stfs {

struct Attribute {
  std::string name;
  std::string value;
};

using Attributes = std::vector<Attribute>;

Attributes attributes_of(const View& view);

// For the root. Where shards disagree about a key, the first one's value counts.
Attributes metadata_attributes(const Catalog& catalog);

}  // namespace stfs
