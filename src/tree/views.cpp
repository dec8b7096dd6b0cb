#include "tree/views.h"

#include "base/file_names.h"

namespace stfs {
namespace {

// A folder stands for the tensor that has its name.
std::optional<uint32_t> find_tensor(const Hierarchy& hierarchy, NodeId folder,
                                    std::string_view name) {
  std::optional<NodeId> node = hierarchy.find(folder, name);
  if (node && hierarchy[*node].kind == NodeKind::folder) node = hierarchy.find(*node, self_name);
  if (!node || hierarchy[*node].kind != NodeKind::tensor) return std::nullopt;
  return uint32_t{hierarchy[*node].item};
}

}  // namespace

View whole_view(const Catalog& catalog, uint32_t tensor) {
  return {catalog[tensor].tensor(),
          Format::raw,
          catalog[tensor].name(),
          std::to_string(tensor),
          catalog.modified(catalog[tensor]),
          "",
          catalog[tensor].role() == Role::codes};
}

View make_view(const Catalog& catalog, uint32_t tensor, std::string_view suffix,
               ListReader* lists) {
  const ViewSpec spec = parse_view(suffix);
  View view = whole_view(catalog, tensor);
  view.tensor = apply_steps(std::move(view.tensor), spec.steps, lists);
  view.format = spec.format;
  view.steps = spec.format == Format::raw ? suffix : suffix.substr(0, suffix.rfind('.'));
  view.key += view.steps;
  return view;
}

std::optional<ViewName> split_view_name(const Hierarchy& hierarchy, NodeId folder,
                                        std::string_view name) {
  std::optional<ViewName> longest;
  for (size_t end = std::min(name.size(), max_name_length + 1); end-- > 1;) {
    if (name[end] != '.' && name[end] != '[') continue;
    const std::optional<uint32_t> tensor = find_tensor(hierarchy, folder, name.substr(0, end));
    if (!tensor) continue;
    const ViewName candidate{*tensor, name.substr(end)};
    if (is_view_suffix(candidate.suffix)) return candidate;
    if (!longest) longest = candidate;
  }
  return longest;
}

}  // namespace stfs
