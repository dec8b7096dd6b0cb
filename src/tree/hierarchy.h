// The listed names of the filesystem: folders, tensors, generated files and links. It is built
// once; after that it never changes, and a node is known by its position.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/arena.h"
#include "base/hash_index.h"
#include "catalog/catalog.h"
#include "runtime/lazy.h"

namespace stfs {

using NodeId = uint32_t;

enum class NodeKind : uint8_t { folder, tensor, generated, link, slices };

struct Node {
  std::string_view name;
  NodeId parent;
  uint32_t item : 28;  // Which folder, tensor or generated file it is.
  NodeKind kind : 4;
};

class Hierarchy {
 public:
  static constexpr NodeId root = 0;

  // Adds a file for each tensor. Names may point into the catalog, which outlives this.
  Hierarchy(const Catalog& catalog, bool nested);

  // Adds what `path` names, and the folders above it. Its parts are used as they are.
  void add(std::string_view path, NodeKind kind, uint32_t item = 0);

  size_t size() const { return nodes_.size(); }
  const Node& operator[](NodeId node) const { return nodes_[node]; }
  std::optional<NodeId> find(NodeId folder, std::string_view name) const;

  // In natural order. Sorting waits for the first listing, which many mounts never see.
  std::span<const NodeId> children(NodeId folder) const;

  struct Counts {
    uint32_t children = 0;
    uint32_t subfolders = 0;
  };
  const Counts& counts(NodeId folder) const { return folders_[nodes_[folder].item]; }

  std::string path_of_tensor(uint32_t tensor) const;

  // Every tensor, in the order in which a walk of the listings meets them.
  const std::vector<uint32_t>& tensors_in_order() const { return tensor_order_.get(); }

 private:
  void add_tensor(const Catalog& catalog, uint32_t tensor, NodeId folder);
  std::string_view escaped(std::string_view name);
  NodeId ensure_folder(NodeId parent, std::string_view name);
  std::pair<NodeId, bool> insert(const Node& node);
  void make_folder(NodeId node);
  std::vector<NodeId> sort_nodes() const;
  void collect_tensors(NodeId folder, std::vector<uint32_t>& tensors) const;

  const bool nested_;
  std::vector<Node> nodes_;
  std::vector<Counts> folders_;
  std::vector<NodeId> node_of_tensor_;
  HashIndex by_name_;
  Arena names_;
  Lazy<std::vector<NodeId>> sorted_;  // By parent, then by name.
  Lazy<std::vector<uint32_t>> tensor_order_;
};

}  // namespace stfs
