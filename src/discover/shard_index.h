// The JSON files that describe a folder: an index of shards, and sentence-transformers' modules.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/arena.h"
#include "base/hash_index.h"
#include "io/folder.h"

namespace stfs {

// An index's `weight_map`. No path in it is absolute or holds "..".
class ShardIndex {
 public:
  struct Entry {
    std::string_view tensor;
    uint32_t shard;
  };

  // Gives nothing for JSON that has no `weight_map`.
  static std::optional<ShardIndex> read(const Source& source);

  const std::string& path() const { return path_; }
  const std::vector<std::string>& shards() const { return shards_; }  // Relative to its folder.
  const std::vector<Entry>& entries() const { return entries_; }
  std::optional<uint32_t> find(std::string_view tensor) const;
  void prefetch(std::string_view tensor) const { entry_by_name_.prefetch(random_hash(tensor)); }

 private:
  void hash_entries();
  uint32_t shard_number(std::string_view spelling);

  std::string path_;
  std::vector<std::string> shards_;
  HashIndex shard_by_name_;
  Arena names_;
  std::vector<Entry> entries_;
  HashIndex entry_by_name_;
};

// A path that was written on Windows has backslashes. They become slashes, unless `folder` has a
// file with that very name.
std::string local_spelling(const Folder& folder, const std::string& path,
                           std::string_view named_in);

// The subfolders that the folder's `modules.json` names, and those of each Router among them, under
// the same rules for paths.
std::vector<std::string> read_module_folders(const Folder& folder);

}  // namespace stfs
