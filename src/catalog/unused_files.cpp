#include "catalog/unused_files.h"

#include <algorithm>

#include "base/text.h"
#include "distributed/names.h"
#include "format/formats.h"

namespace stfs {
namespace {

constexpr size_t most_named = 10;

// The weights of one stem in one format and variant, however they are sharded.
using Edition = std::tuple<std::string, const WeightFormat*, std::string_view, std::string>;

Edition edition_of(const FoundFile& file) {
  return {file.name.stem, file.name.format, file.foreign_format, file.name.variant};
}

// What a folder's chosen files tell about which other files are their twins.
class Twins {
 public:
  Twins(const SearchedFolder& searched, const FileUse& use) {
    for (const FoundFile& file : searched.files) {
      sizes_[edition_of(file)] += file.item.size;
      if (!use.chosen.contains(searched.folder->path_of(file.item.name))) continue;
      chosen_forms_[family_of(file.name.stem)].emplace(file.name.format, file.name.variant);
      chosen_sizes_[family_of(file.name.stem)] += file.item.size;
    }
  }

  // A twin has a chosen file's name in another format or variant. A name can mislead, so a twin
  // must also be small enough to be the same weights in a wider dtype. A GGUF file never has the
  // same weights as another format: even their names differ.
  bool includes(const FoundFile& file) const {
    if (file.name.format != nullptr && file.name.format->is_whole_model) return false;
    const auto forms = chosen_forms_.find(family_of(file.name.stem));
    return forms != chosen_forms_.end() &&
           !forms->second.contains({file.name.format, file.name.variant}) &&
           sizes_.at(edition_of(file)) <= 4 * chosen_sizes_.at(forms->first) + MiB;
  }

 private:
  std::map<Edition, uint64_t> sizes_;
  std::map<std::string, std::set<std::pair<const WeightFormat*, std::string>>> chosen_forms_;
  std::map<std::string, uint64_t> chosen_sizes_;  // Both by family.
};

class Reporter {
 public:
  Reporter(Catalog& catalog, const WeightSearch& search, const FileUse& use)
      : catalog_(catalog), search_(search), use_(use) {
    for (const SearchedFolder& searched : search.folders) {
      for (const FoundFile& file : searched.files) {
        if (file.item.identity && is_chosen(searched, file))
          chosen_identities_.insert(*file.item.identity);
      }
    }
  }

  void report(const SearchedFolder& searched) {
    const std::string& path = searched.folder->path();
    if (searched.error) {
      return add({Severity::unused_file, fmt::format("{} is left out: {}", path, *searched.error)},
                 search_.folders[searched.parent.value_or(0)]);
    }
    const Twins twins(searched, use_);
    std::map<Edition, std::string> indexes;
    for (const FoundFile& file : searched.files) {
      if (file.name.is_index) indexes[edition_of(file)] = file.item.name;
    }
    Finding rest{Severity::unused_file};
    for (const FoundFile& file : searched.files) {
      const bool is_link_to_chosen =
          file.item.identity && chosen_identities_.contains(*file.item.identity);
      const std::string file_path = searched.folder->path_of(file.item.name);
      if (file.name.is_index || is_chosen(searched, file) || is_link_to_chosen ||
          twins.includes(file) || use_.twins.contains(file_path)) {
        catalog_.weight_paths.insert(file_path);
        continue;
      }
      std::string text = describe(file, file_path, indexes, *searched.folder);
      if (named_++ < most_named) {
        add({.severity = Severity::unused_file, .text = std::move(text), .file = file_path},
            searched);
      } else {
        rest.details.push_back(std::move(text));
        rest.subjects.push_back(file_path);
      }
    }
    if (rest.details.empty()) return;
    rest.text = fmt::format(
        "{} holds {} that {} left out; mount a file or a subfolder by its own path", path,
        plural(rest.details.size(), "more weight file"), rest.details.size() == 1 ? "is" : "are");
    rest.file = path;
    add(std::move(rest), searched);
  }

 private:
  bool is_chosen(const SearchedFolder& searched, const FoundFile& file) const {
    return use_.chosen.contains(searched.folder->path_of(file.item.name));
  }

  std::string describe(const FoundFile& file, const std::string& path,
                       const std::map<Edition, std::string>& indexes, const Folder& folder) const {
    if (const auto foreign = use_.foreign.find(path); foreign != use_.foreign.end()) {
      return fmt::format("{} is left out, as it is {}", path, foreign->second.nature());
    }
    if (is_distcp(path) && use_.dcp_folders.contains(folder.path()))
      return path + " is left out, as the metadata does not name it; an earlier save left it";
    if (!file.foreign_format.empty()) {
      return fmt::format("{} is left out, as {} files cannot be mounted", path,
                         file.foreign_format);
    }
    if (file.is_doubtful) {
      return fmt::format("{} is left out; if torch.save wrote it, mount it by its own path", path);
    }
    const auto index = indexes.find(edition_of(file));
    if (index == indexes.end()) {
      const std::string_view below = std::string_view(folder.path()).substr(catalog_.path.size());
      return fmt::format(
          "{} is left out; mount it by its own path{}", path,
          below.empty() ? ""
                        : ", or the subfolder " + quote(below.substr(below[0] == '/' ? 1 : 0)));
    }
    const std::string index_path = folder.path_of(index->second);
    if (use_.chosen.contains(index_path)) {
      return fmt::format("{} is left out, as {} does not name it; mount it by its own path", path,
                         index->second);
    }
    return fmt::format("{} is left out; mount its index, {}, by its own path", path, index->second);
  }

  // The finding gives names from `searched`, which a reader must be able to get to and list.
  void add(Finding finding, const SearchedFolder& searched) {
    for (const SearchedFolder* step = &searched; step != nullptr && !finding.is_private;
         step = step->parent ? &search_.folders[*step->parent] : nullptr) {
      const auto [known, is_new] = is_shareable_.try_emplace(step);
      if (is_new) known->second = step->folder->is_shareable(weights_);
      finding.is_private = !known->second;
    }
    catalog_.findings.push_back(std::move(finding));
  }

  Catalog& catalog_;
  const WeightSearch& search_;
  const FileUse& use_;
  const std::vector<const Source*> weights_ = catalog_.sources();
  std::set<std::pair<uint64_t, uint64_t>> chosen_identities_;
  std::map<const SearchedFolder*, bool> is_shareable_;
  size_t named_ = 0;
};

}  // namespace

void report_unused_files(Catalog& catalog, const WeightSearch& search, const FileUse& use) {
  Reporter reporter(catalog, search, use);
  for (const SearchedFolder& searched : search.folders) reporter.report(searched);
  if (!search.has_stopped_early) return;
  catalog.findings.push_back(
      {Severity::unused_file,
       fmt::format(
           "{}: the search for weights that are left out stopped at its limit of {} folders or {} "
           "names, so there may be more",
           catalog.path, most_searched_folders, most_searched_names)});
}

}  // namespace stfs
