#include "model/location.h"

#include <filesystem>

#include "base/error.h"
#include "io/local/local_folder.h"
#include "io/local/local_source.h"
#include "model/hub_cache.h"

namespace stfs {
namespace {

namespace fs = std::filesystem;

// A file keeps its own name even if it is a symlink: an index's shards lie beside the link.
fs::path absolute_path(const fs::path& path) {
  std::error_code error;
  fs::path resolved = fs::canonical(path, error);
  if (!error && !fs::is_directory(resolved, error)) {
    resolved =
        fs::canonical(path.has_parent_path() ? path.parent_path() : ".", error) / path.filename();
  }
  if (error) fail(error.value(), "cannot open {}: {}", path.string(), error.message());
  return resolved;
}

}  // namespace

Location locate(const std::string& source, IoMode io) {
  fs::path path =
      absolute_path(source.starts_with("hf:") ? find_hub_snapshot(source.substr(3)) : source);
  if (const std::optional<std::string> snapshot = main_snapshot_of(path))
    path = absolute_path(*snapshot);
  if (fs::is_directory(path)) return {std::make_shared<LocalFolder>(path, io)};
  return {std::make_shared<LocalFolder>(path.parent_path(), io),
          std::make_unique<LocalSource>(path, io)};
}

}  // namespace stfs
