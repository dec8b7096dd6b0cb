#include "cli/commands/paths.h"

#include <algorithm>

#include "base/error.h"
#include "base/spelling.h"
#include "base/text.h"
#include "view/grammar.h"
#include "view/respelling.h"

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

std::optional<OpenFile> try_to_open(const Tree& tree, std::string_view path) {
  try {
    return tree.open(Tree::root, path);
  } catch (const Error&) {
    return std::nullopt;
  }
}

// Tries each place where the view may begin, from the left. A tensor is no match if it would drop a
// word that was meant as a step, such as ".int8".
std::vector<std::string> nearest_views(const Tree& tree, std::string_view path) {
  constexpr size_t most_named = 3;
  std::vector<std::string> paths;
  for (size_t end = 1; end <= std::min(path.find('['), path.size()) && paths.empty(); ++end) {
    if (end < path.size() && path[end] != '.' && path[end] != '[') continue;
    const std::vector<std::string> suffixes = respell_view(path.substr(end));
    if (suffixes.empty()) continue;
    const std::string_view typed = path.substr(0, end);
    for (const std::string& tensor : nearest_tensors(tree, typed)) {
      if (std::ranges::count(tensor, '.') < std::ranges::count(typed, '.') &&
          !tensor.ends_with(typed.substr(typed.rfind('.') + 1))) {
        continue;
      }
      for (const std::string& suffix : suffixes) paths.push_back(tensor + suffix);
    }
  }
  paths.resize(std::min(paths.size(), most_named));
  return paths;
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

std::vector<std::string> views_starting_with(const Tree& tree, std::string_view start) {
  std::vector<std::string> paths;
  const std::optional<OpenFile> whole = try_to_open(tree, start);
  const std::string stem(whole && whole->array ? start : start.substr(0, start.rfind('.')));
  if (const std::optional<OpenFile> file = try_to_open(tree, stem); !file || !file->array)
    return paths;
  for (const auto& words : {std::span<const char* const>(step_words), {format_words}}) {
    for (const char* word : words) {
      const std::string path = stem + word;
      if (path.starts_with(start) && try_to_open(tree, path)) paths.push_back(path);
    }
  }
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
  std::vector<std::string> paths;
  if (path.starts_with(slices_prefix)) {
    const std::string_view rest = path.substr(slices_prefix.size());
    const size_t end = std::min(rest.rfind('/'), rest.size());
    for (const std::string& tensor : nearest_tensors(tree, rest.substr(0, end)))
      paths.push_back(fmt::format("{}{}{}", slices_prefix, tensor, rest.substr(end)));
  } else {
    paths = nearest_views(tree, path);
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
