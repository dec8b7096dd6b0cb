// From a name that is not listed to the view that it asks for.
#pragma once

#include <optional>

#include "catalog/catalog.h"
#include "render/formats.h"
#include "tree/hierarchy.h"
#include "view/steps.h"

namespace stfs {

View whole_view(const Catalog& catalog, uint32_t tensor);

// `suffix` is what follows the tensor's name. Fails as `parse_view` and `apply_steps` do.
View make_view(const Catalog& catalog, uint32_t tensor, std::string_view suffix, ListReader* lists);

struct ViewName {
  uint32_t tensor;
  std::string_view suffix;
};

// Splits "fc.weight.T" into the tensor "fc.weight" and the suffix ".T". The longest tensor
// name with a valid suffix wins. If no suffix is valid, the longest name wins, and its
// error is reported.
std::optional<ViewName> split_view_name(const Hierarchy& hierarchy, NodeId folder,
                                        std::string_view name);

}  // namespace stfs
