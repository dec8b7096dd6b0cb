// The views that the kernel has looked up and not yet forgotten: the only part of the tree that
// changes. It keeps their names alone, so a view costs the same however intricate it is.
#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <string>

namespace stfs {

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
