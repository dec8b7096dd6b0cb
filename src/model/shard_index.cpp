#include "model/shard_index.h"

#include "base/error.h"
#include "base/text.h"
#include "format/json/encoding.h"
#include "format/json/reader.h"
#include "format/limits.h"

namespace stfs {
namespace {

using json::Type;
using json::Value;

void parse_file(const Source& source, std::string_view what, FunctionRef<void(Value)> read) {
  check_header_size(source.path(), what, source.size());
  std::string text = json::read_text(source, 0, source.size());
  source.verify();
  if (text.starts_with("version https://git-lfs")) {
    fail_damaged("{} is a Git LFS pointer, not the {}; run 'git lfs pull' in its repository",
                 source.path(), what);
  }
  text = json::to_utf8(std::move(text));
  try {
    json::parse(text, source.path(), what, read);
  } catch (const Damage&) {
    source.drop_cached_bytes();
    throw;
  }
}

[[noreturn]] void refuse_path(std::string_view path, std::string_view named_in) {
  fail_damaged("{}: the path {} should be relative, without '..'; correct or remove that file",
               named_in, quote(path));
}

// Judged by its text alone: in a download cache, every file is a symlink that leaves the folder.
std::string clean_relative_path(std::string_view path, std::string_view named_in) {
  std::string cleaned;
  for (const std::string_view part : split(path, '/')) {
    if (path.starts_with('/') || part == ".." || part.find('\0') != part.npos) {
      refuse_path(path, named_in);
    }
    if (part.empty() || part == ".") continue;
    if (!cleaned.empty()) cleaned += '/';
    cleaned += part;
  }
  return cleaned;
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
std::vector<std::string> read_route_folders(const Folder& router) {
  const char* name = router.has("router_config.json") ? "router_config.json" : "config.json";
  const SourcePtr source = router.open(name);
  const std::string& path = source->path();
  std::vector<std::string> folders;
  parse_file(*source, "list of routes", [&](Value top) {
    if (top.type() != Type::object) return json::skip(top, path, 0);
    json::for_each_field(top, [&](std::string_view key, Value types) {
      if (key != "types" || types.type() != Type::object) return json::skip(types, path, 1);
      json::for_each_field(types, [&](std::string_view folder, Value type) {
        folders.push_back(clean_relative_path(folder, path));
        check_shard_count(path, folders.size());
        json::skip(type, path, 2);
      });
    });
  });
  std::erase(folders, "");
  return folders;
}

void add_routes(const Folder& top, const std::string& module, std::vector<std::string>& folders) {
  const FolderPtr router = top.subfolder(module);
  if (!router->has("router_config.json") && !router->has("config.json")) return;
  for (const std::string& route : read_route_folders(*router))
    folders.push_back(module + '/' + route);
  check_shard_count(top.path(), folders.size());
}

}  // namespace

std::vector<std::string> read_module_folders(const Folder& folder) {
  const SourcePtr source = folder.open("modules.json");
  const std::string& path = source->path();
  std::vector<std::string> folders;
  std::vector<std::string> routers;
  parse_file(*source, "list of modules", [&](Value top) {
    if (top.type() != Type::array) return json::skip(top, path, 0);
    for (Value entry : top.get_array()) {
      if (entry.type() != Type::object) {
        json::skip(entry, path, 1);
        continue;
      }
      std::string name;
      bool is_router = false;
      json::for_each_field(entry, [&](std::string_view key, Value value) {
        if (value.type() != Type::string) return json::skip(value, path, 2);
        const std::string_view text = value.get_string();
        if (key == "path") name = local_spelling(folder, clean_relative_path(text, path), path);
        if (key == "type") is_router = text.ends_with(".Router") || text.ends_with(".Asym");
      });
      if (name.empty()) continue;
      if (is_router) routers.push_back(name);
      folders.push_back(std::move(name));
      check_shard_count(path, folders.size());
    }
  });
  for (const std::string& router : routers) add_routes(folder, router, folders);
  if (folder.has("router_config.json"))
    std::ranges::move(read_route_folders(folder), std::back_inserter(folders));
  return folders;
}

}  // namespace stfs
