#include "model/folder_rules.h"

#include <algorithm>
#include <filesystem>
#include <functional>
#include <map>
#include <set>

#include "base/error.h"
#include "base/text.h"
#include "format/limits.h"
#include "model/file_name.h"

namespace stfs {
namespace {

namespace fs = std::filesystem;

struct Listing {
  FolderPtr folder;
  std::string name;               // Relative to the model's folder; empty for that one.
  std::vector<FileName> weights;  // Indexes too.
  std::vector<std::string> subfolders;
  std::optional<Error> error;
};

Listing list_folder(FolderPtr folder, std::string name, const ReadOptions& options) {
  Listing listing{std::move(folder), std::move(name)};
  std::vector<Folder::Item> items;
  try {
    items = listing.folder->list();
  } catch (const Error& error) {
    listing.error = error;
  }
  std::ranges::sort(items, natural_less, &Folder::Item::name);
  for (const Folder::Item& item : items) {
    if (item.kind == Folder::Kind::folder) {
      if (!item.name.starts_with('.')) listing.subfolders.push_back(item.name);
    } else if (std::optional<FileName> file = classify(item.name, options.variant)) {
      listing.weights.push_back(std::move(*file));
    }
  }
  return listing;
}

void require_readable(const Listing& listing) {
  if (!listing.error) return;
  fail(listing.error->code(), "cannot list {}: {}", listing.folder->path(), listing.error->what());
}

// The best format; and for each stem, the variant asked for, else the plain one, else the first.
std::vector<FileName> preferred(std::vector<FileName> files, const ReadOptions& options) {
  const WeightFormat* format = std::ranges::min(files, {}, &FileName::format).format;
  std::erase_if(files, [&](const FileName& file) { return file.format != format; });

  const auto rank = [&](const std::string& variant) {
    return std::pair(variant != options.variant, variant);
  };
  std::map<std::string, std::string> best;
  for (const FileName& file : files) {
    std::string& variant = best.try_emplace(file.stem, file.variant).first->second;
    if (rank(file.variant) < rank(variant)) variant = file.variant;
  }
  std::erase_if(files, [&](const FileName& file) { return file.variant != best[file.stem]; });
  return files;
}

const FileName* first_index(const std::vector<FileName>& files) {
  const FileName* first = nullptr;
  for (const FileName& file : files) {
    if (file.is_index && (first == nullptr || file.stem == "model")) first = &file;
  }
  return first;
}

class FolderRules {
 public:
  FolderRules(const ReadOptions& options, Findings& findings)
      : options_(options), findings_(findings) {}

  std::vector<Selection> select(const FolderPtr& location) {
    const Listing top = list_folder(location, "", options_);
    require_readable(top);
    const Folder& folder = *location;
    std::vector<Listing> below = list_subfolders_with_weights(top);

    if (!below.empty() && (folder.has("model_index.json") || top.weights.empty())) {
      for (const FileName& file : top.weights) {
        findings_.warn(
            "{} is left out, as it is at the top of a pipeline; mount it by its own path",
            folder.path_of(file.name));
      }
      for (const Listing& listing : below) add(listing);
    } else if (top.weights.empty()) {
      refuse_empty(folder);
    } else {
      add(top);
      add_modules(folder);
      warn_of_unused(folder, below);
    }
    if (!options_.variant.empty() && !found_variant_) {
      findings_.warn("{} has no weights of the variant {}; using the others", folder.path(),
                     quote(options_.variant));
    }
    return std::move(selections_);
  }

 private:
  std::vector<Listing> list_subfolders_with_weights(const Listing& top) {
    std::vector<Listing> listings;
    for (const std::string& name : top.subfolders) {
      Listing listing = list_folder(top.folder->subfolder(name), name, options_);
      if (listing.error && name != "lost+found") {
        findings_.warn("{} is left out: {}", listing.folder->path(), listing.error->what());
      } else if (!listing.weights.empty()) {
        listings.push_back(std::move(listing));
      }
    }
    return listings;
  }

  [[noreturn]] static void refuse_empty(const Folder& folder) {
    if (folder.has("data.pkl")) {
      fail(ENOENT, "{} is a PyTorch checkpoint that was unpacked; use the file that it came from",
           folder.path());
    }
    fail(ENOENT,
         "{} holds no weights: no .safetensors, .sft, .bin, .pt, .pth or .ckpt file is in it or in "
         "its direct subfolders; name the model's own folder, or the file itself",
         folder.path());
  }

  void add_modules(const Folder& folder) {
    if (!folder.has("modules.json")) return;
    std::vector<std::string> named;
    try {
      named = read_module_folders(*folder.open("modules.json"));
    } catch (const Damage& error) {
      findings_.damage("{}", error.what());
    }
    for (const std::string& name : std::set(named.begin(), named.end())) {
      if (!folder.has(name)) continue;
      const Listing listing = list_folder(folder.subfolder(name), name, options_);
      require_readable(listing);
      if (!listing.weights.empty()) add(listing);
    }
  }

  void warn_of_unused(const Folder& folder, const std::vector<Listing>& below) {
    std::set<fs::path> used;
    for (const Selection& selection : selections_) {
      for (const FileSet& set : selection.sets) {
        for (const std::string& name : set.files) {
          used.insert(fs::path(selection.component.folder->path_of(name)).parent_path());
        }
      }
    }
    std::string names;
    for (const Listing& listing : below) {
      if (used.contains(listing.folder->path())) continue;
      names += (names.empty() ? "" : ", ") + quote(listing.name);
    }
    if (names.empty()) return;
    findings_.warn("{}: the weights in {} are left out; mount a subfolder by its own path",
                   folder.path(), names);
  }

  void add(const Listing& listing) {
    Selection selection = choose(*listing.folder, listing.weights);
    selection.component = {listing.name, listing.folder};
    for (const FileSet& set : selection.sets) shard_count_ += set.files.size();
    check_shard_count(listing.folder->path(), shard_count_);
    selections_.push_back(std::move(selection));
  }

  Selection choose(const Folder& folder, std::vector<FileName> candidates) {
    while (true) {
      const std::vector<FileName> files = preferred(candidates, options_);
      for (const FileName& file : files) found_variant_ |= file.variant == options_.variant;
      const FileName* index = first_index(files);
      if (index == nullptr) return choose_without_index(folder, files);
      if (auto selection = choose_by_index(folder, *index, candidates))
        return std::move(*selection);
      std::erase_if(candidates, [&](const FileName& file) { return file.name == index->name; });
    }
  }

  // Gives nothing if the index is of no use and there are other weights.
  std::optional<Selection> choose_by_index(const Folder& folder, const FileName& name,
                                           const std::vector<FileName>& candidates) {
    const std::string path = folder.path_of(name.name);
    const bool has_others = std::any_of(candidates.begin(), candidates.end(),
                                        [](const FileName& file) { return !file.is_index; });
    std::optional<ShardIndex> index;
    try {
      index = ShardIndex::read(*folder.open(name.name));
      if (!index)
        fail_damaged("{} has no weight_map; download the index again, or remove it", path);
    } catch (const Damage& error) {
      if (!has_others) throw;
      findings_.damage("{}", error.what());
      return std::nullopt;
    }

    const std::set<std::string> shards(index->shards().begin(), index->shards().end());
    if (has_others && std::none_of(shards.begin(), shards.end(),
                                   [&](const std::string& shard) { return folder.has(shard); })) {
      findings_.warn("{} is ignored: none of the files that it names is there", path);
      return std::nullopt;
    }
    for (const FileName& file : candidates) {
      if (!file.is_index && file.format == name.format && file.variant == name.variant &&
          !shards.contains(file.name)) {
        findings_.warn("{} is left out, as {} does not name it; mount it by its own path",
                       folder.path_of(file.name), name.name);
      }
    }
    return select_by_index(nullptr, std::move(*index));
  }

  Selection choose_without_index(const Folder& folder, std::vector<FileName> files) {
    const auto is_main_bin = [](const FileName& file) {
      return file.stem == "pytorch_model" && !file.numbering &&
             lower_case(file.name).ends_with(".bin");
    };
    if (std::any_of(files.begin(), files.end(), is_main_bin)) {
      std::erase_if(files, std::not_fn(is_main_bin));
    }

    // The files of one set differ only in their own number.
    std::map<std::string, std::vector<const FileName*>> members;
    std::map<std::string, int> sets_with_name;
    const auto short_name = [](const FileName& file) {
      if (!file.numbering) return fs::path(file.name).stem().string();
      return file.variant.empty() ? file.stem : file.stem + "." + file.variant;
    };
    for (const FileName& file : files) {
      const auto& numbering = file.numbering;
      auto& set = members[numbering ? numbering->before + "N" + numbering->after : file.name];
      if (set.empty()) ++sets_with_name[short_name(file)];
      set.push_back(&file);
    }

    Selection selection;
    for (const auto& [long_name, set] : members) {
      const std::string name = short_name(*set[0]);
      const bool is_usable = !name.empty() && sets_with_name[name] == 1;
      FileSet& added = selection.sets.emplace_back(FileSet{is_usable ? name : long_name});
      for (const FileName* file : set) added.files.push_back(file->name);
      if (set[0]->numbering) check_numbering(folder, set);
    }
    return selection;
  }

  void check_numbering(const Folder& folder, const std::vector<const FileName*>& set) {
    const Numbering& numbering = *set[0]->numbering;
    check_shard_count(folder.path_of(set[0]->name), numbering.total);
    std::set<uint64_t> present;
    for (const FileName* file : set) present.insert(file->numbering->number);
    const uint64_t first = present.contains(0) ? 0 : 1;
    for (const FileName* file : set) {
      if (file->numbering->number <= numbering.total) continue;
      findings_.warn("{} is shown, although its number is past the last shard's",
                     folder.path_of(file->name));
    }
    for (uint64_t number = first; number < first + numbering.total; ++number) {
      if (present.contains(number)) continue;
      findings_.damage(
          "{} is missing: the names of the shards beside it say that there are {}; "
          "download it",
          folder.path_of(numbering.name_of(number)), numbering.total);
    }
  }

  const ReadOptions& options_;
  Findings& findings_;
  std::vector<Selection> selections_;
  uint64_t shard_count_ = 0;
  bool found_variant_ = false;
};

}  // namespace

std::vector<Selection> select_weights(const FolderPtr& folder, const ReadOptions& options,
                                      Findings& findings) {
  return FolderRules(options, findings).select(folder);
}

Selection select_by_index(FolderPtr folder, ShardIndex index) {
  FileSet set{"", index.shards()};
  return {{"", std::move(folder)}, std::move(index), {std::move(set)}};
}

}  // namespace stfs
