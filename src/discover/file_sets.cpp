#include "discover/file_sets.h"

#include <filesystem>
#include <map>
#include <set>

#include "base/limits.h"
#include "distributed/names.h"
#include "format/formats.h"

namespace stfs {
namespace {

// Whether only the extension says that the file is weights: the extension is not the format's own,
// and the name is not one that loaders use.
bool may_be_foreign(const FileName& file) {
  return file.format->name == "pytorch" && !file.numbering && !file.stem.ends_with("_model");
}

std::string short_name(const FileName& file) {
  if (!file.numbering) return std::filesystem::path(file.name).stem().string();
  return file.variant.empty() ? file.stem : file.stem + "." + file.variant;
}

}  // namespace

std::vector<FileSet> group_into_sets(const std::vector<FileName>& files) {
  // The files of one set differ only in their own number.
  std::map<std::string, std::vector<const FileName*>> members;
  std::map<std::string, int> sets_with_name;
  for (const FileName& file : files) {
    const auto& numbering = file.numbering;
    auto& set = members[numbering ? numbering->before + "N" + numbering->after : file.name];
    if (set.empty()) ++sets_with_name[short_name(file)];
    set.push_back(&file);
  }

  std::vector<FileSet> sets;
  for (const auto& [long_name, set] : members) {
    const std::string name = short_name(*set[0]);
    const bool is_usable = !name.empty() && sets_with_name[name] == 1;
    FileSet& added = sets.emplace_back(FileSet{is_usable ? name : long_name});
    for (const FileName* file : set) added.files.push_back(file->name);
    added.may_be_foreign = may_be_foreign(*set[0]);
  }
  return sets;
}

void check_numbering(const Folder& folder, const FileSet& set, Findings& findings) {
  const std::optional<Numbering> numbering = numbering_of(set.files[0]);
  // A rank writes no file for a shard of which it holds nothing.
  if (!numbering || safetensors_rank_in(set.files[0])) return;
  check_shard_count(folder.path_of(set.files[0]), numbering->total);
  std::set<uint64_t> present;
  for (const std::string& name : set.files) {
    const uint64_t number = numbering_of(name).value_or(*numbering).number;
    present.insert(number);
    if (number <= numbering->total) continue;
    findings.warn("{} is shown, although its number is past the last shard's",
                  folder.path_of(name));
  }
  const uint64_t first = present.contains(0) ? 0 : 1;
  for (uint64_t number = first; number < first + numbering->total; ++number) {
    if (present.contains(number)) continue;
    findings.damage(
        "{} is missing: the names of the shards beside it say that there are {}; download it",
        folder.path_of(numbering->name_of(number)), numbering->total);
  }
}

FileSet set_around(const Folder& folder, const std::string& name) {
  const std::optional<Numbering> numbering = numbering_of(name);
  FileSet set;
  if (numbering) check_shard_count(folder.path_of(name), numbering->total);
  for (uint64_t number = 0; numbering && number <= numbering->total; ++number) {
    std::string other = numbering->name_of(number);
    if (folder.has(other)) set.files.push_back(std::move(other));
  }
  if (std::ranges::count(set.files, name) == 0) set.files.push_back(name);
  return set;
}

}  // namespace stfs
