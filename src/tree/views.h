// From a name that is not listed to the view that it asks for.
#pragma once

#include <optional>

#include "model/catalog.h"
#include "render/formats.h"
#include "tree/hierarchy.h"

namespace stfs {

View whole_view(const Catalog& catalog, uint32_t tensor);

// `suffix` is what follows the tensor's name. Fails as `parse_view` and `apply_steps` do.
View make_view(const Catalog& catalog, uint32_t tensor, std::string_view suffix);

struct ViewName {
  uint32_t tensor;
  std::string_view suffix;
};

// The longest name of a tensor in `folder` after which the rest parses; failing that the longest,
// whose error will then be the one reported.
std::optional<ViewName> split_view_name(const Hierarchy& hierarchy, NodeId folder,
                                        std::string_view name);

}  // namespace stfs
