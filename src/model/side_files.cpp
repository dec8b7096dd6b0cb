#include "model/side_files.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include "base/error.h"
#include "base/text.h"
#include "format/limits.h"
#include "io/local/names_in.h"
#include "io/local/permissions.h"
#include "model/file_name.h"
#include "model/shard_index.h"

namespace stfs {
namespace {

namespace fs = std::filesystem;

// Each holds a descriptor for as long as the mount lasts.
constexpr size_t most_side_files = 1000;

bool is_side_file_name(const std::string& name) {
  const std::string lower = lower_case(name);
  if (lower.starts_with('.') || lower.find(".index.") != lower.npos || classify(name, ""))
    return false;
  const std::string extension = fs::path(lower).extension();
  return lower.starts_with("tokenizer.model") ||
         is_one_of(extension, {".json", ".yaml", ".yml", ".txt", ".jinja", ".model", ".tiktoken",
                               ".spm", ".vocab", ".bpe", ".codes", ".tokenizer"});
}

// Sorted. A folder that cannot be listed has none.
std::set<std::string> sorted_names(const fs::path& folder) {
  std::error_code ignored;
  const std::vector<std::string> names = names_in(folder, ignored);
  return {names.begin(), names.end()};
}

// Relative to the top: the components' own, a pipeline's schedulers and tokenizers, and modules.
std::set<fs::path> folders_of(const Checkpoint& checkpoint) {
  const fs::path top = checkpoint.path;
  std::set<fs::path> folders{"", "additional_chat_templates"};
  const auto add = [&](const fs::path& folder) {
    const fs::path relative = folder.lexically_normal().lexically_relative(top);
    if (!relative.native().starts_with('.')) folders.insert(relative);
  };
  for (const Component& component : checkpoint.components) add(component.folder);

  std::error_code absent;
  if (fs::exists(top / "model_index.json", absent)) {
    for (const std::string& name : sorted_names(top)) add(top / name);
  }
  if (!fs::is_regular_file(top / "modules.json", absent)) return folders;
  try {
    for (const std::string& name :
         read_module_folders(Source(top / "modules.json", IoMode::pread))) {
      add(top / name);
    }
  } catch (const Error&) {
    // Had the model needed it, loading would have failed already.
  }
  return folders;
}

// Whoever can read the mount stands in for the owner of its private weights, and for nobody else.
// Root can open anything, so it also follows a symlink only to where the weights' own links lead,
// as in a hub cache.
bool may_be_shown(const Source& file, const Checkpoint& checkpoint) {
  if (file.is_public()) return true;
  const auto home_of = [](const Source& source) {
    return fs::path(source.real_path()).parent_path();
  };
  const auto is_linked = [](const Source& source) { return source.real_path() != source.path(); };
  return std::any_of(checkpoint.files.begin(), checkpoint.files.end(), [&](const WeightFile& held) {
    const Source& weights = *held.source;
    if (weights.is_public() || weights.owner() != file.owner()) return false;
    return geteuid() != 0 || !is_linked(file) ||
           (is_linked(weights) && home_of(weights) == home_of(file));
  });
}

// The names in a private folder are private too.
bool may_be_listed(const fs::path& folder) {
  std::error_code error;
  const fs::path real = fs::canonical(folder, error);
  const Descriptor fd(open(real.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  struct stat status {};
  return fd && fstat(fd.get(), &status) == 0 && everyone_can_read(fd.get(), status) &&
         everyone_can_reach(real);
}

// Fails with the reason for leaving it out.
std::shared_ptr<const Source> open_side_file(const fs::path& path, const Checkpoint& checkpoint) {
  // Before opening, because merely opening a device can set it off.
  std::error_code unknown;
  std::shared_ptr<const Source> source;
  try {
    if (fs::is_regular_file(path, unknown)) source = std::make_shared<Source>(path, IoMode::pread);
  } catch (const Error& error) {
    const int code = error.code();
    if (code != EACCES) fail(code, "{}", std::generic_category().message(code));
  }
  // One reason for both, so that a planted link tells nothing about its target.
  if (!source || !may_be_shown(*source, checkpoint)) {
    fail(EACCES, "it is not a file that every reader of this mount could read");
  }
  if (source->size() > max_header_size) fail(EFBIG, "it is over 256 MiB");
  return source;
}

}  // namespace

SideFiles open_side_files(const Checkpoint& checkpoint) {
  SideFiles side;
  if (!checkpoint.is_folder) return side;
  for (const fs::path& folder : folders_of(checkpoint)) {
    const fs::path absolute = checkpoint.path / folder;
    for (const std::string& name : sorted_names(absolute)) {
      if (!is_side_file_name(name)) continue;
      std::error_code unknown;
      if (fs::is_directory(fs::symlink_status(absolute / name, unknown))) continue;
      if (side.files.size() == most_side_files) {
        side.omissions.insert(fmt::format("side files after the first {}", most_side_files));
        return side;
      }
      try {
        side.files.push_back({folder / name, open_side_file(absolute / name, checkpoint)});
      } catch (const Error& error) {
        const fs::path shown = folder / (may_be_listed(absolute) ? name : "*");
        side.omissions.insert(fmt::format("{}: {}", shown.string(), error.what()));
      }
    }
  }
  return side;
}

}  // namespace stfs
