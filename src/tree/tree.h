// The filesystem as plain C++ calls, safe from any thread. None of them reads tensor data; that is
// left to the contents that `open` returns, which must not outlive the tree.
#pragma once

#include <ctime>

#include "base/function_ref.h"
#include "tree/attributes.h"
#include "tree/generated/generated.h"
#include "tree/views.h"
#include "view/steps.h"

namespace stfs {

enum class FileType { folder, file, link };

struct Status {
  Inode inode;
  FileType type;
  uint64_t size = 0;
  uint32_t links = 1;
  timespec modified{};
};

struct ListedEntry {
  std::string_view name;
  Inode inode;
  FileType type;
  bool has_status;  // Whether `status` takes this inode without a `lookup` first.
};

struct OpenFile {
  ContentPtr content;
  std::optional<Tensor> array;  // For a tensor, or a view without a format.
  bool has_codes_as_numbers = false;
};

class Tree {
 public:
  static constexpr Inode root = 1;

  // Shows the catalog as it is: its edits have been applied.
  Tree(Catalog catalog, TreeOptions options);
  // Loads a model, and applies the edits.
  Tree(const std::string& source, const TreeOptions& options);

  const Model& model() const { return model_; }
  const Catalog& catalog() const { return catalog_; }
  const Totals& totals() const { return totals_; }

  // Each successful lookup is counted, until `forget` takes it back.
  Status lookup(Inode folder, std::string_view name) const;
  void forget(Inode inode, uint64_t lookups) const;
  size_t remembered_views() const { return views_.size(); }

  Status status(Inode inode) const;
  std::vector<std::string> listed_attributes(Inode inode) const;
  std::optional<std::string> attribute(Inode inode, std::string_view name) const;  // Listed or not.
  std::string link_target(Inode inode) const;

  // Visits the entries from position `first` on, "." and ".." among them, while `visit` agrees.
  void list(Inode folder, uint64_t first, FunctionRef<bool(const ListedEntry&)> visit) const;

  OpenFile open(Inode inode) const;

  // By a relative path without "..", following the tree's own links. It counts no lookups.
  OpenFile open(Inode folder, std::string_view path) const;

  // For a path from a command line. Its view may be of any length, and may name lists.
  OpenFile open_typed(std::string_view path, ListReader& lists) const;

 private:
  // What an inode or a name stands for: a listed node, its mirror under `.slices`, or a view.
  struct Place {
    NodeId node;
    bool in_slices = false;  // The folder under `.slices` that mirrors the node.
    std::optional<View> view;
  };

  Place locate(Inode inode) const;
  Place step(const Place& folder, std::string_view name, ListReader* lists = nullptr) const;
  Place walk(Place place, std::string_view path, ListReader* lists) const;
  Place child_place(const Place& folder, NodeId child) const;
  Place parent_place(const Place& folder) const;
  static Inode inode_of(const Place& place);
  FileType type_of(const Place& place) const;
  Status status_of(const Place& place, Inode inode) const;
  const Attributes& attributes(Inode inode, Attributes& made) const;
  OpenFile open_place(const Place& place) const;

  Catalog catalog_;
  TreeOptions options_;
  Totals totals_;
  Hierarchy hierarchy_;
  Lazy<Ties> ties_{[this] { return find_ties(catalog_); }};
  // Opened now, so that the mount cannot hide them and later changes do not show.
  SideFiles side_ = open_side_files(catalog_, options_.edit);
  mutable Results results_;
  Model model_{catalog_, options_, totals_, hierarchy_, ties_, side_, results_};
  GeneratedFiles generated_;
  Hierarchy::Counts tensors_at_top_;  // The root, without the names that start with a dot.
  NodeId virtual_folder_;
  timespec modified_;
  Lazy<Attributes> root_attributes_;
  mutable ViewTable views_;
};

}  // namespace stfs
