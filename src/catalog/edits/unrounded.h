// Views of entries, and their joins, on the way to becoming entries again.
#pragma once

#include "catalog/catalog.h"
#include "view/steps.h"

namespace stfs {

// A decoded or summed weight is rounded only once, so steps and joins start from its unrounded
// values.
struct Unrounded {
  Unrounded(const Entry& entry, std::span<const Step> steps = {}, ListReader* lists = nullptr);

  std::string describe() const;  // "BF16 [3,4]"
  // Makes `entry` show it. `entry` may be the origin.
  void show_in(Catalog& catalog, Entry& entry, const Source* home = nullptr) &&;

  Tensor tensor;
  Dtype dtype;  // That it is shown in.
  bool has_final_dtype;
  const Entry* origin;  // The first, if there are several.
};

// Each fails with EINVAL and a phrase if the parts do not fit together.
Unrounded concatenate(std::vector<Unrounded> parts);
Unrounded stack(std::vector<Unrounded> parts);

}  // namespace stfs
