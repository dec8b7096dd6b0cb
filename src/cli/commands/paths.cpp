#include "cli/commands/paths.h"

#include <algorithm>
#include <string_view>

#include "base/error.h"
#include "base/spelling.h"
#include "base/text.h"
#include "base/unicode.h"
#include "cli/commands/commands.h"
#include "io/remote/hub/local_cache.h"
#include "view/grammar.h"

namespace stfs {
namespace {

std::vector<std::string> words_like(std::string_view typed) {
  if (typed.starts_with('[') || is_view_suffix(typed)) return {std::string(typed)};
  std::vector<std::string_view> known(step_words.begin(), step_words.end());
  known.insert(known.end(), format_words.begin(), format_words.end());
  known.insert(known.end(),
               {".fp16", ".fp32", ".fp64", ".float16", ".float32", ".float64", ".bfloat16"});
  NearestNames nearest(typed.substr(1));
  for (const std::string_view word : known) {
    if (std::ranges::is_permutation(word, typed)) return {std::string(word)};
    // Any single letter is one edit from T, so short words get no suggestion, other than ".t".
    if (typed.size() > 2 || typed == ".t") nearest.offer(std::string(word.substr(1)));
  }
  std::vector<std::string> words = nearest.names();
  for (std::string& word : words) word.insert(word.begin(), '.');
  return words;
}

int place_in_order(const std::string& word) {
  if (std::ranges::find(format_words, word) != format_words.end()) return 2;
  return word == ".be" ? 1 : 0;
}

// What a mistyped view may have been meant to be.
// Valid suffixes with the nearest words, and with the format last. No suggestion leaves a word out,
// so ".npy.f23" gives ".f32.npy", and ".f8.npy" gives nothing. A valid suffix gives itself.
std::vector<std::string> respell_view(std::string_view suffix) {
  constexpr size_t most_spellings = 3;
  std::vector<std::vector<std::string>> spellings(1);
  while (!suffix.empty() && !spellings.empty()) {
    const size_t end = suffix[0] == '[' ? std::min(suffix.find(']'), suffix.size() - 1) + 1
                                        : std::min(suffix.find_first_of(".[", 1), suffix.size());
    std::vector<std::vector<std::string>> longer;
    for (const std::string& word : words_like(suffix.substr(0, end))) {
      for (size_t i = 0; i < spellings.size() && longer.size() < most_spellings; ++i)
        longer.emplace_back(spellings[i]).push_back(word);
    }
    spellings = std::move(longer);
    suffix.remove_prefix(end);
  }
  std::vector<std::string> suffixes;
  for (std::vector<std::string>& words : spellings) {
    std::ranges::stable_sort(words, {}, place_in_order);
    std::string joined;
    for (const std::string& word : words) joined += word;
    if (is_view_suffix(joined)) suffixes.push_back(std::move(joined));
  }
  return suffixes;
}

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
          !tensor.ends_with(after_last('.', typed))) {
        continue;
      }
      for (const std::string& suffix : suffixes) paths.push_back(tensor + suffix);
    }
  }
  paths.resize(std::min(paths.size(), most_named));
  return paths;
}

int offer(const Streams& streams, const std::vector<std::string>& words) {
  for (const std::string& word : words) {
    // A shell would show an unprintable word as it is, and once escaped the word
    // would name nothing.
    if (printable(word) == word) streams.out.write(word + '\n');
  }
  return status_fine;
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

int run_complete(const Streams& streams, const Operand& model, std::string_view start) {
  const Tree tree(model.source, model.options());
  offer(streams, paths_starting_with(tree, start));
  return offer(streams, views_starting_with(tree, start));
}

int run_list_cached(const Streams& streams) {
  return offer(streams, cached_hub_models());
}

}  // namespace stfs
