// Extended attributes. Each attribute given here fits the kernel's limits.
#pragma once

#include <string>
#include <vector>

#include "catalog/catalog.h"
#include "render/formats.h"

namespace stfs {

struct Attribute {
  std::string name;
  std::string value;
};

using Attributes = std::vector<Attribute>;

Attributes attributes_of(const View& view);

// The names to list: as many as fit on an ordinary disk, so that `cp -a` and `rsync -X` work.
std::vector<std::string> names_to_list(const Attributes& attributes);

// For the root. Where shards disagree about a key, the first shard's value counts.
Attributes metadata_attributes(const Catalog& catalog);

}  // namespace stfs
