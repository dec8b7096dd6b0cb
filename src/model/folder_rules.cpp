#include "model/folder_rules.h"

#include <algorithm>
#include <filesystem>
#include <functional>
#include <map>
#include <set>

#include "base/error.h"
#include "base/text.h"
#include "format/limits.h"
#include "io/local/names_in.h"
#include "model/file_name.h"

namespace stfs {
namespace {

namespace fs = std::filesystem;

struct Listing {
  fs::path folder;
  std::vector<FileName> weights;  // Indexes too.
  std::vector<std::string> subfolders;
  std::error_code error;
};

Listing list_folder(const fs::path& folder, const ReadOptions& options) {
  Listing listing{folder};
  for (const std::string& name : names_in(folder, listing.error)) {
    std::error_code dangling;
    if (fs::is_directory(folder / name, dangling)) {
      if (!name.starts_with('.')) listing.subfolders.push_back(name);
    } else if (std::optional<FileName> file = classify(name, options.variant)) {
      listing.weights.push_back(std::move(*file));
    }
  }
  std::sort(listing.subfolders.begin(), listing.subfolders.end(), natural_less);
  std::sort(listing.weights.begin(), listing.weights.end(),
            [](const FileName& a, const FileName& b) { return natural_less(a.name, b.name); });
  return listing;
}

void require_readable(const Listing& listing) {
  if (!listing.error) return;
  fail(listing.error.value(), "cannot list {}: {}", listing.folder.string(),
       listing.error.message());
}

bool is_there(const fs::path& path) {
  std::error_code unknown;
  return fs::status(path, unknown).type() != fs::file_type::not_found;
}

// The best format; and for each stem, the variant asked for, else the plain one, else the first.
std::vector<FileName> preferred(std::vector<FileName> files, const ReadOptions& options) {
  WeightFormat format = WeightFormat::pytorch;
  for (const FileName& file : files) format = std::min(format, file.format);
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

  std::vector<Selection> select(const fs::path& folder) {
    const Listing top = list_folder(folder, options_);
    require_readable(top);
    std::vector<Listing> below = list_subfolders_with_weights(top);

    if (!below.empty() && (is_there(folder / "model_index.json") || top.weights.empty())) {
      for (const FileName& file : top.weights) {
        findings_.warn(
            "{} is left out, as it is at the top of a pipeline; mount it by its own path",
            (folder / file.name).string());
      }
      for (const Listing& listing : below) add(listing, listing.folder.filename());
    } else if (top.weights.empty()) {
      refuse_empty(folder);
    } else {
      add(top, "");
      add_modules(folder);
      warn_of_unused(folder, below);
    }
    if (!options_.variant.empty() && !found_variant_) {
      findings_.warn("{} has no weights of the variant {}; using the others", folder.string(),
                     quote(options_.variant));
    }
    return std::move(selections_);
  }

 private:
  std::vector<Listing> list_subfolders_with_weights(const Listing& top) {
    std::vector<Listing> listings;
    for (const std::string& name : top.subfolders) {
      Listing listing = list_folder(top.folder / name, options_);
      if (listing.error && name != "lost+found") {
        findings_.warn("{} is left out: {}", listing.folder.string(), listing.error.message());
      } else if (!listing.weights.empty()) {
        listings.push_back(std::move(listing));
      }
    }
    return listings;
  }

  [[noreturn]] static void refuse_empty(const fs::path& folder) {
    if (is_there(folder / "data.pkl")) {
      fail(ENOENT, "{} is a PyTorch checkpoint that was unpacked; use the file that it came from",
           folder.string());
    }
    fail(ENOENT,
         "{} holds no weights: no .safetensors, .sft, .bin, .pt, .pth or .ckpt file is in it or in "
         "its direct subfolders; name the model's own folder, or the file itself",
         folder.string());
  }

  void add_modules(const fs::path& folder) {
    if (!is_there(folder / "modules.json")) return;
    std::vector<std::string> named;
    try {
      named = read_module_folders(Source(folder / "modules.json", IoMode::pread));
    } catch (const Error& error) {
      if (error.code() != EINVAL) throw;
      findings_.damage("{}", error.what());
    }
    for (const std::string& name : std::set(named.begin(), named.end())) {
      if (!is_there(folder / name)) continue;
      const Listing listing = list_folder(folder / name, options_);
      require_readable(listing);
      if (!listing.weights.empty()) add(listing, name);
    }
  }

  void warn_of_unused(const fs::path& folder, const std::vector<Listing>& below) {
    std::set<fs::path> used;
    for (const Selection& selection : selections_) {
      for (const FileSet& set : selection.sets) {
        for (const std::string& path : set.paths) used.insert(fs::path(path).parent_path());
      }
    }
    std::string names;
    for (const Listing& listing : below) {
      if (used.contains(listing.folder)) continue;
      names += (names.empty() ? "" : ", ") + quote(listing.folder.filename().string());
    }
    if (names.empty()) return;
    findings_.warn("{}: the weights in {} are left out; mount a subfolder by its own path",
                   folder.string(), names);
  }

  void add(const Listing& listing, const std::string& component) {
    Selection selection = choose(listing.folder, listing.weights);
    selection.component = {component, listing.folder};
    for (const FileSet& set : selection.sets) shard_count_ += set.paths.size();
    check_shard_count(listing.folder.string(), shard_count_);
    selections_.push_back(std::move(selection));
  }

  Selection choose(const fs::path& folder, std::vector<FileName> candidates) {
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
  std::optional<Selection> choose_by_index(const fs::path& folder, const FileName& name,
                                           const std::vector<FileName>& candidates) {
    const std::string path = folder / name.name;
    const bool has_others = std::any_of(candidates.begin(), candidates.end(),
                                        [](const FileName& file) { return !file.is_index; });
    std::optional<ShardIndex> index;
    try {
      index = ShardIndex::read(Source(path, IoMode::pread));
      if (!index)
        fail(EINVAL, "{} has no weight_map; download the index again, or remove it", path);
    } catch (const Error& error) {
      if (error.code() != EINVAL || !has_others) throw;
      findings_.damage("{}", error.what());
      return std::nullopt;
    }

    const std::set<std::string> shards(index->shards().begin(), index->shards().end());
    if (has_others && std::none_of(shards.begin(), shards.end(), [&](const std::string& shard) {
          return is_there(folder / shard);
        })) {
      findings_.warn("{} is ignored: none of the files that it names is there", path);
      return std::nullopt;
    }
    for (const FileName& file : candidates) {
      if (!file.is_index && file.format == name.format && file.variant == name.variant &&
          !shards.contains(file.name)) {
        findings_.warn("{} is left out, as {} does not name it; mount it by its own path",
                       (folder / file.name).string(), name.name);
      }
    }
    return select_by_index(std::move(*index));
  }

  Selection choose_without_index(const fs::path& folder, std::vector<FileName> files) {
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
      for (const FileName* file : set) added.paths.push_back(folder / file->name);
      if (set[0]->numbering) check_numbering(folder, set);
    }
    return selection;
  }

  void check_numbering(const fs::path& folder, const std::vector<const FileName*>& set) {
    const Numbering& numbering = *set[0]->numbering;
    check_shard_count((folder / set[0]->name).string(), numbering.total);
    std::set<uint64_t> present;
    for (const FileName* file : set) present.insert(file->numbering->number);
    const uint64_t first = present.contains(0) ? 0 : 1;
    for (const FileName* file : set) {
      if (file->numbering->number <= numbering.total) continue;
      findings_.warn("{} is shown, although its number is past the last shard's",
                     (folder / file->name).string());
    }
    for (uint64_t number = first; number < first + numbering.total; ++number) {
      if (present.contains(number)) continue;
      findings_.damage(
          "{} is missing: the names of the shards beside it say that there are {}; "
          "download it",
          (folder / numbering.name_of(number)).string(), numbering.total);
    }
  }

  const ReadOptions& options_;
  Findings& findings_;
  std::vector<Selection> selections_;
  uint64_t shard_count_ = 0;
  bool found_variant_ = false;
};

}  // namespace

std::vector<Selection> select_weights(const std::string& folder, const ReadOptions& options,
                                      Findings& findings) {
  return FolderRules(options, findings).select(folder);
}

Selection select_by_index(ShardIndex index) {
  const fs::path folder = fs::path(index.path()).parent_path();
  FileSet set;
  for (const std::string& shard : index.shards()) set.paths.push_back(folder / shard);
  return {{"", folder}, std::move(index), {std::move(set)}};
}

}  // namespace stfs
