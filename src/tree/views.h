// Views as names: from a name that is not listed to the view that it asks for, and to its inode.
#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <optional>
#include <string>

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

// The views that the kernel has looked up and not yet forgotten: the only part of the tree that
// changes. It keeps their names alone, so a view costs the same however intricate it is.
using Inode = uint64_t;

class ViewTable {
 public:
  struct Key {
    Inode folder;
    std::string name;

    bool operator==(const Key&) const = default;
  };

  static bool is_view(Inode inode) { return inode >= first_inode; }

  // A hash, so that a view has the same number whenever it is listed or looked up.
  static Inode inode_for(Inode folder, std::string_view name);

  Inode remember(Inode folder, std::string_view name);
  void forget(Inode inode, uint64_t lookups);
  Key find(Inode inode) const;  // Fails with ESTALE if it is not there.
  size_t size() const;

 private:
  static constexpr Inode first_inode = Inode{1} << 62;
  struct Entry {
    Key key;
    uint64_t lookups = 0;
  };

  mutable std::mutex mutex_;
  std::map<Inode, Entry> entries_;  // Unlike a hash table, it shrinks as it empties.
};

}  // namespace stfs
