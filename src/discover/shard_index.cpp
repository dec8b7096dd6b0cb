#include "discover/shard_index.h"

#include "base/error.h"
#include "base/limits.h"
#include "base/text.h"
#include "io/config.h"
#include "json/reader.h"

namespace stfs {
namespace {

using json::Type;
using json::Value;

void parse_file(const Source& source, std::string_view what, FunctionRef<void(Value)> read) {
  std::string text = read_text_file(source, what);
  try {
    json::parse(text, source.path(), what, read);
  } catch (const Damage&) {
    source.drop_cached_bytes();
    throw;
  }
}

}  // namespace

std::optional<ShardIndex> ShardIndex::read(const Source& source) {
  const std::string& path = source.path();
  ShardIndex index;
  index.path_ = path;
  bool has_map = false;
  parse_file(source, "index", [&](Value top) {
    if (top.type() != Type::object) return json::skip(top, path, 0);
    json::for_each_field(top, [&](std::string_view key, Value map) {
      if (key != "weight_map" || map.type() != Type::object) return json::skip(map, path, 1);
      has_map = true;
      json::for_each_field(map, [&](std::string_view tensor, Value shard) {
        if (shard.type() != Type::string) {
          fail_damaged(
              "{}: tensor {} should map to a file name, not {}; correct or remove the index", path,
              quote(tensor), json::describe(shard, path, 2));
        }
        const uint32_t number = index.shard_number(shard.get_string());
        index.entries_.push_back({index.names_.keep(tensor), number});
        check_tensor_count(path, index.entries_.size());
      });
    });
  });
  index.hash_entries();
  return has_map ? std::optional(std::move(index)) : std::nullopt;
}

std::optional<uint32_t> ShardIndex::find(std::string_view tensor) const {
  return entry_by_name_.find(random_hash(tensor),
                             [&](uint32_t i) { return entries_[i].tensor == tensor; });
}

// Drops entries that say the same thing twice.
void ShardIndex::hash_entries() {
  entry_by_name_ = HashIndex(entries_.size());
  uint32_t kept = 0;
  for (size_t i = 0; i < entries_.size(); ++i) {
    if (i + HashIndex::lookahead < entries_.size())
      prefetch(entries_[i + HashIndex::lookahead].tensor);
    const Entry entry = entries_[i];
    const auto same_name = [&](uint32_t other) { return entries_[other].tensor == entry.tensor; };
    const auto earlier = entry_by_name_.insert(random_hash(entry.tensor), kept, same_name);
    if (!earlier) {
      entries_[kept++] = entry;
    } else if (const uint32_t shard = entries_[*earlier].shard; shard != entry.shard) {
      fail_damaged("{}: tensor {} is mapped to both {} and {}; correct or remove the index", path_,
                   quote(entry.tensor), quote(shards_[shard]), quote(shards_[entry.shard]));
    }
  }
  entries_.resize(kept);
}

uint32_t ShardIndex::shard_number(std::string_view spelling) {
  // Neighbours are nearly always in the same shard.
  if (!entries_.empty() && shards_[entries_.back().shard] == spelling) return entries_.back().shard;

  std::string name = clean_relative_path(spelling, path_);
  if (name.empty()) fail_damaged("{}: a file name is empty; correct or remove the index", path_);
  const auto same_name = [&](uint32_t i) { return shards_[i] == name; };
  if (const auto known = shard_by_name_.insert(random_hash(name), shards_.size(), same_name)) {
    return *known;
  }
  shards_.push_back(std::move(name));
  check_shard_count(path_, shards_.size());
  return shards_.size() - 1;
}

std::string local_spelling(const Folder& folder, const std::string& path,
                           std::string_view named_in) {
  if (path.find('\\') == path.npos || folder.has(path)) return path;
  if (path.substr(1).starts_with(":\\")) refuse_path(path, named_in);
  std::string with_slashes = path;
  std::ranges::replace(with_slashes, '\\', '/');
  return clean_relative_path(with_slashes, named_in);
}

namespace {

// A Router keeps each of its modules in a subfolder, and names those under "types". Its forerunner,
// Asym, did the same in config.json.
void add_routes(const Folder& router, const std::string& prefix,
                std::vector<std::string>& folders) {
  const char* name = router.has("router_config.json") ? "router_config.json" : "config.json";
  if (!router.has(name)) return;
  const json::Document config = read_config(*router.open(name));
  for (const auto& [route, type] : config.top()["types"].members()) {
    const std::string folder = clean_relative_path(route, router.path_of(name));
    if (!folder.empty()) folders.push_back(prefix + folder);
    check_shard_count(router.path_of(name), folders.size());
  }
}

}  // namespace

std::vector<std::string> read_module_folders(const Folder& folder) {
  const std::string path = folder.path_of("modules.json");
  const json::Document modules = read_config(*folder.open("modules.json"));
  std::vector<std::string> folders;
  for (const json::Node module : modules.top().items()) {
    const std::string name =
        local_spelling(folder, clean_relative_path(module["path"].string(), path), path);
    if (name.empty()) continue;
    folders.push_back(name);
    check_shard_count(path, folders.size());
    const std::string_view type = module["type"].string();
    if (type.ends_with(".Router") || type.ends_with(".Asym"))
      add_routes(*folder.subfolder(name), name + '/', folders);
  }
  if (folder.has("router_config.json")) add_routes(folder, "", folders);
  return folders;
}

}  // namespace stfs
