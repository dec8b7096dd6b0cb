#include "tree/view_table.h"

#include "base/error.h"
#include "base/hash_index.h"

namespace stfs {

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
