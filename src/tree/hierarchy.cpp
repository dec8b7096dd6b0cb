#include "tree/hierarchy.h"

#include <algorithm>
#include <numeric>

#include "base/error.h"
#include "base/file_names.h"
#include "base/limits.h"
#include "base/reserve.h"
#include "base/text.h"

namespace stfs {
namespace {

constexpr size_t room_for_generated_files = 256;
constexpr size_t max_nodes = 4 * max_tensors;

}  // namespace

Hierarchy::Hierarchy(const Catalog& catalog, bool nested)
    : nested_(nested),
      node_of_tensor_(catalog.size()),
      by_name_(catalog.size() + room_for_generated_files),
      sorted_([this] { return sort_nodes(); }),
      tensor_order_([this] {
        std::vector<uint32_t> tensors;
        tensors.reserve(node_of_tensor_.size());
        collect_tensors(root, tensors);
        return tensors;
      }) {
  reserve_in_huge_pages(nodes_, catalog.size() + room_for_generated_files);
  nodes_.push_back(Node{"", root, 0, NodeKind::folder});
  folders_.emplace_back();

  // A component gets its folder with its first tensor, so one that was filtered away has none.
  const std::vector<Component>& components = catalog.components;
  std::vector<NodeId> folders(components.size(), root);
  for (uint32_t tensor = 0; tensor < catalog.size(); ++tensor) {
    const uint16_t component = catalog[tensor].component();
    NodeId& folder = folders[component];
    if (folder == root && !components[component].path.empty()) {
      for (const std::string_view part : split(components[component].path, '/')) {
        folder = ensure_folder(folder, escaped(part));
      }
    }
    if (const size_t later = tensor + HashIndex::lookahead; later < catalog.size()) {
      by_name_.prefetch(random_hash(catalog[later].name(), folder));
    }
    add_tensor(catalog, tensor, folder);
  }
}

void Hierarchy::add_tensor(const Catalog& catalog, uint32_t tensor, NodeId folder) {
  const std::string& source = catalog[tensor].source().path();
  std::string_view name = catalog[tensor].name();
  if (nested_) {
    size_t depth = 0;
    for (size_t dot = name.find('.'); dot != name.npos; dot = name.find('.')) {
      if (++depth > max_nesting || nodes_.size() > max_nodes) {
        fail(EFBIG,
             "{}: tensor {} takes layout=nested past its limits of {} levels and {} names; use "
             "layout=flat",
             source, quote(catalog.full_name(catalog[tensor])), max_nesting, max_nodes);
      }
      folder = ensure_folder(folder, escaped(name.substr(0, dot)));
      name.remove_prefix(dot + 1);
    }
  }

  auto [node, is_new] = insert(Node{escaped(name), folder, tensor, NodeKind::tensor});
  if (!is_new && nodes_[node].kind == NodeKind::folder) {
    std::tie(node, is_new) = insert(Node{self_name, node, tensor, NodeKind::tensor});
  }
  if (!is_new) {
    fail(EINVAL,
         "{}: tensors {} and {} would have the same path; exclude= one, or change layout=", source,
         quote(catalog.full_name(catalog[nodes_[node].item])),
         quote(catalog.full_name(catalog[tensor])));
  }
  node_of_tensor_[tensor] = node;
}

void Hierarchy::add(std::string_view path, NodeKind kind, uint32_t item) {
  const std::vector<std::string_view> parts = split(names_.keep(path), '/');
  NodeId folder = root;
  for (size_t i = 0; i + 1 < parts.size(); ++i) folder = ensure_folder(folder, parts[i]);
  if (kind == NodeKind::folder) {
    ensure_folder(folder, parts.back());
    return;
  }
  if (!insert(Node{parts.back(), folder, item, kind}).second)
    fail(EEXIST, "{} is there twice", path);
  if (kind == NodeKind::slices) ++folders_[nodes_[folder].item].subfolders;
}

std::string_view Hierarchy::escaped(std::string_view name) {
  return is_own_file_name(name) ? name : names_.keep(file_name(name));
}

NodeId Hierarchy::ensure_folder(NodeId parent, std::string_view name) {
  const auto [node, is_new] = insert(Node{name, parent, 0, NodeKind::folder});
  const Node found = nodes_[node];
  if (is_new || found.kind == NodeKind::tensor) make_folder(node);
  if (found.kind == NodeKind::tensor) {
    node_of_tensor_[found.item] = insert(Node{self_name, node, found.item, NodeKind::tensor}).first;
  } else if (found.kind != NodeKind::folder) {
    fail(ENOTDIR, "{} is both a file and a folder", name);
  }
  return node;
}

void Hierarchy::make_folder(NodeId node) {
  nodes_[node].kind = NodeKind::folder;
  nodes_[node].item = folders_.size();
  folders_.emplace_back();
  ++folders_[nodes_[nodes_[node].parent].item].subfolders;
}

std::pair<NodeId, bool> Hierarchy::insert(const Node& node) {
  const auto same_place = [&](NodeId other) {
    return nodes_[other].parent == node.parent && nodes_[other].name == node.name;
  };
  if (auto taken =
          by_name_.insert(random_hash(node.name, node.parent), nodes_.size(), same_place)) {
    return {*taken, false};
  }
  nodes_.push_back(node);
  ++folders_[nodes_[node.parent].item].children;
  return {nodes_.size() - 1, true};
}

std::optional<NodeId> Hierarchy::find(NodeId folder, std::string_view name) const {
  return by_name_.find(random_hash(name, folder), [&](NodeId node) {
    return nodes_[node].parent == folder && nodes_[node].name == name;
  });
}

std::vector<NodeId> Hierarchy::sort_nodes() const {
  std::vector<NodeId> sorted(nodes_.size() - 1);
  std::iota(sorted.begin(), sorted.end(), root + 1);
  // A merge sort, because headers come nearly sorted, and comparisons are the cost.
  std::stable_sort(sorted.begin(), sorted.end(), [&](NodeId a, NodeId b) {
    const Node& x = nodes_[a];
    const Node& y = nodes_[b];
    return x.parent != y.parent ? x.parent < y.parent : natural_less(x.name, y.name);
  });
  return sorted;
}

std::span<const NodeId> Hierarchy::children(NodeId folder) const {
  const std::vector<NodeId>& sorted = sorted_.get();
  const auto first = std::partition_point(
      sorted.begin(), sorted.end(), [&](NodeId node) { return nodes_[node].parent < folder; });
  return {first, counts(folder).children};
}

std::string Hierarchy::path_of_tensor(uint32_t tensor) const {
  const Node* node = &nodes_[node_of_tensor_[tensor]];
  std::string path(node->name);
  while (node->parent != root) {
    node = &nodes_[node->parent];
    path.insert(0, 1, '/').insert(0, node->name);
  }
  return path;
}

void Hierarchy::collect_tensors(NodeId folder, std::vector<uint32_t>& tensors) const {
  for (const NodeId child : children(folder)) {
    const Node& node = nodes_[child];
    if (node.kind == NodeKind::tensor) tensors.push_back(node.item);
    if (node.kind == NodeKind::folder) collect_tensors(child, tensors);
  }
}

}  // namespace stfs
