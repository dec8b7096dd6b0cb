#include "tree/views.h"

#include "base/error.h"
#include "base/file_names.h"
#include "base/hash_index.h"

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

Inode ViewTable::inode_for(Inode folder, std::string_view name) {
  return first_inode | stable_hash(name, folder) >> 2;
}

Inode ViewTable::remember(Inode folder, std::string_view name) {
  const Entry fresh{{folder, std::string(name)}};
  const std::lock_guard lock(mutex_);
  for (Inode inode = inode_for(folder, name);; ++inode) {
    Entry& entry = entries_.try_emplace(inode, fresh).first->second;
    if (entry.key == fresh.key) {
      ++entry.lookups;
      return inode;
    }
  }
}

void ViewTable::forget(Inode inode, uint64_t lookups) {
  const std::lock_guard lock(mutex_);
  const auto found = entries_.find(inode);
  if (found == entries_.end()) return;
  if (found->second.lookups > lookups) {
    found->second.lookups -= lookups;
  } else {
    entries_.erase(found);
  }
}

ViewTable::Key ViewTable::find(Inode inode) const {
  const std::lock_guard lock(mutex_);
  const auto found = entries_.find(inode);
  if (found == entries_.end()) fail(ESTALE, "inode {} is not a view that was looked up", inode);
  return found->second.key;
}

size_t ViewTable::size() const {
  const std::lock_guard lock(mutex_);
  return entries_.size();
}

}  // namespace stfs
