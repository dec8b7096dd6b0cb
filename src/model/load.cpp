#include "model/load.h"

#include <algorithm>
#include <filesystem>

#include "base/error.h"
#include "format/signature.h"
#include "format/weight_file.h"
#include "model/folder_rules.h"
#include "model/hub_cache.h"
#include "model/merge.h"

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

void load_file(Checkpoint& checkpoint, const ReadOptions& options, Findings& findings) {
  auto source = std::make_unique<Source>(checkpoint.path, options.io);
  if (identify(*source) == FileKind::json) {
    if (std::optional<ShardIndex> index = ShardIndex::read(*source)) {
      return merge_selection(checkpoint, select_by_index(std::move(*index)), options, findings);
    }
  }
  WeightFile file = read_weight_file(std::move(source), options);
  add_component(checkpoint, {"", fs::path(checkpoint.path).parent_path()}, {&file, 1});
}

}  // namespace

Checkpoint load_checkpoint(const std::string& source, const ReadOptions& options) {
  Checkpoint checkpoint;
  checkpoint.path =
      absolute_path(source.starts_with("hf:") ? find_hub_snapshot(source.substr(3)) : source);
  checkpoint.is_folder = fs::is_directory(checkpoint.path);
  Findings findings(checkpoint.warnings, options.partial);
  if (checkpoint.is_folder) {
    for (const Selection& selection : select_weights(checkpoint.path, options, findings)) {
      merge_selection(checkpoint, selection, options, findings);
    }
  } else {
    load_file(checkpoint, options, findings);
  }

  const bool is_damaged =
      findings.saw_damage() || std::any_of(checkpoint.files.begin(), checkpoint.files.end(),
                                           [](const WeightFile& file) { return file.is_damaged; });
  if (is_damaged && checkpoint.tensors.empty()) {
    fail(EINVAL, "no tensor of {} is intact: {}", checkpoint.path, checkpoint.warnings.front());
  }
  if (checkpoint.files.empty()) {
    fail(EINVAL, "{}: the index names no files; download it again", checkpoint.path);
  }
  return checkpoint;
}

}  // namespace stfs
