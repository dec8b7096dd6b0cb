#include "history/history.h"

#include "base/redaction.h"
#include "base/text.h"
#include "catalog/edits.h"
#include "catalog/load.h"

namespace stfs::history {
namespace {

// Each label loses the folders at its start and the names at its end that all of them share.
void drop_shared_parts(std::vector<Checkpoint>& checkpoints) {
  std::vector<std::vector<std::string_view>> paths;
  for (const Checkpoint& checkpoint : checkpoints) {
    paths.push_back(split(checkpoint.path, '/'));
    std::erase(paths.back(), "");
  }
  const auto all_share = [&](auto part_of) {
    return std::ranges::all_of(paths, [&](const auto& parts) {
      return parts.size() > 1 && part_of(parts) == part_of(paths[0]);
    });
  };
  while (all_share([](const auto& parts) { return parts.front(); })) {
    for (auto& parts : paths) parts.erase(parts.begin());
  }
  while (all_share([](const auto& parts) { return parts.back(); })) {
    for (auto& parts : paths) parts.pop_back();
  }
  for (size_t i = 0; i < paths.size(); ++i) {
    std::string& label = checkpoints[i].label;
    for (const std::string_view part : paths[i])
      label.append(label.empty() ? "" : "/").append(part);
  }
}

}  // namespace

std::vector<Checkpoint> checkpoints_in(const FolderPtr& folder,
                                       std::span<const Folder::Item> series,
                                       const ReadOptions& read, const EditOptions& edit) {
  std::vector<Checkpoint> checkpoints;
  for (const Folder::Item& item : series) {
    const auto load = [folder, item, &read, &edit] {
      Location location = item.kind == Folder::Kind::folder
                              ? Location{folder->subfolder(item.name)}
                              : Location{folder, folder->open(item.name)};
      return apply_edits(load_catalog(std::move(location), read), edit);
    };
    checkpoints.push_back({folder->path_of(item.name), load, item.name});
  }
  return checkpoints;
}

std::vector<Checkpoint> checkpoints_at(std::span<const std::string> sources,
                                       const ReadOptions& read, const EditOptions& edit) {
  std::vector<Checkpoint> checkpoints;
  for (const std::string& source : sources) {
    // A mistyped name is no damaged checkpoint, and should not wait for the others to be read.
    locate(source, read);
    const auto load = [source, &read, &edit] {
      return apply_edits(load_catalog(source, read), edit);
    };
    checkpoints.push_back({without_secrets(source), load});
  }
  drop_shared_parts(checkpoints);
  return checkpoints;
}

}  // namespace stfs::history
