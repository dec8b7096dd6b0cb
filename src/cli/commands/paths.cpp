#include "cli/commands/paths.h"

#include <algorithm>

#include "base/error.h"
#include "base/spelling.h"
#include "base/text.h"
#include "view/grammar.h"

namespace stfs {
namespace {

constexpr std::string_view slices_prefix = ".slices/";

std::optional<Inode> find_folder(const Tree& tree, std::string_view path) {
  Inode folder = Tree::root;
  for (const std::string_view name : split(path, '/')) {
    if (name.empty() || name == ".") continue;
    try {
      const Status status = tree.lookup(folder, name);
      if (status.type == FileType::file) return std::nullopt;
      const bool is_link = status.type == FileType::link;
      folder = is_link ? find_folder(tree, tree.link_target(status.inode)).value() : status.inode;
    } catch (const Error&) {
      return std::nullopt;
    }
  }
  return folder;
}

std::vector<std::string> nearest_tensors(const Tree& tree, std::string_view path) {
  NearestNames nearest(path);
  const Hierarchy& hierarchy = tree.model().hierarchy;
  for (const uint32_t i : hierarchy.tensors_in_order()) nearest.offer(hierarchy.path_of_tensor(i));
  return nearest.names();
}

}  // namespace

std::vector<std::string> paths_starting_with(const Tree& tree, std::string_view start) {
  const std::string_view above = start.substr(0, start.rfind('/') + 1);
  const std::string_view stem = start.substr(above.size());
  std::vector<std::string> paths;
  const std::optional<Inode> folder = find_folder(tree, above);
  if (!folder) return paths;
  constexpr uint64_t dot_entries = 2;
  tree.list(*folder, dot_entries, [&](const ListedEntry& entry) {
    if (ViewTable::is_view(entry.inode)) return false;
    if (entry.name.starts_with(stem) && (!stem.empty() || !entry.name.starts_with('.'))) {
      paths.push_back(
          fmt::format("{}{}{}", above, entry.name, entry.type == FileType::file ? "" : "/"));
    }
    return true;
  });
  return paths;
}

std::vector<std::string> files_below(const Tree& tree, const std::string& folder) {
  std::vector<std::string> files;
  for (const std::string& path : paths_starting_with(tree, folder)) {
    if (!path.ends_with('/')) {
      files.push_back(path);
    } else if (path != slices_prefix) {
      std::ranges::move(files_below(tree, path), std::back_inserter(files));
    }
  }
  return files;
}

std::vector<std::string> nearest_paths(const Tree& tree, std::string_view path) {
  while (path.starts_with("./")) path.remove_prefix(2);
  const std::string_view before = path.starts_with(slices_prefix) ? slices_prefix : "";
  const std::string_view rest = path.substr(before.size());
  const size_t end = before.empty() ? start_of_view(rest) : std::min(rest.rfind('/'), rest.size());

  std::vector<std::string> paths;
  for (const std::string& tensor : nearest_tensors(tree, rest.substr(0, end))) {
    paths.push_back(fmt::format("{}{}{}", before, tensor, rest.substr(end)));
  }
  if (paths.empty()) {
    NearestNames nearest(path);
    for (const std::string& generated : files_below(tree, ".")) nearest.offer(generated);
    paths = nearest.names();
  }
  // If the tensor's name is right, it is the view that is wrong.
  if (std::ranges::find(paths, path) != paths.end()) paths.clear();
  return paths;
}

}  // namespace stfs
