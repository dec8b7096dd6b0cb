#include "catalog/loose/folder.h"

#include "base/file_names.h"
#include "base/limits.h"
#include "base/text.h"
#include "base/unicode.h"
#include "catalog/loose/files.h"
#include "discover/file_name.h"
#include "format/formats.h"
#include "format/gguf/reader.h"

namespace stfs {
namespace {

bool is_npz(std::string_view name) {
  return lower_case(name).ends_with(".npz");
}

bool holds_tensors(const LooseFile& file) {
  return file.is_npy() || file.is_described() || is_npz(file.name());
}

bool is_for_people(std::string_view name) {
  const std::string lower = lower_case(name);
  return lower.starts_with("readme") || lower.starts_with("license") || lower.ends_with(".md") ||
         lower.ends_with(".py");
}

bool has_other_weights(const WeightSearch& search, const FileUse& use) {
  for (const SearchedFolder& searched : search.folders) {
    for (const FoundFile& found : searched.files) {
      const std::string& name = found.item.name;
      if (found.is_doubtful || use.foreign.contains(searched.folder->path_of(name))) continue;
      if (!holds_tensors({name, found.item.kind, searched.folder->attributes(name)})) return true;
    }
  }
  return false;
}

class LooseLoader {
 public:
  LooseLoader(Catalog& catalog, Loading& loading)
      : catalog_(catalog), top_(*catalog.folder), loading_(loading) {}

  void read(const LooseFile& loose) {
    const std::string path = top_.path_of(loose.path);
    loading_.use.chosen.insert(path);
    try {
      SourcePtr source = open_loose_file(top_, loose);
      const bool is_raw = loose.is_described() && !loose.is_npy();
      WeightFile file =
          is_raw ? read_raw_file(std::move(source), loose)
                 : read_weight_file(std::move(source), loading_.partial, loading_.reserve);
      const auto [folder, name] = name_of(loose);
      if ((is_raw || loose.is_npy()) && file.tensors.size() == 1)
        file.tensors[0].name = file.arena.keep(name);
      if (was_cut(name))
        loading_.findings.warn("{}: its name was cut, and no user.name has the rest", path);
      for (StoredTensor& tensor : file.tensors) claim(folder, tensor, *file.source);
      by_folder_[folder].push_back(std::move(file));
    } catch (const Damage& damage) {
      loading_.findings.damage("{}", damage.what());
    } catch (const Unsupported& reason) {
      loading_.findings.omit("{}; it is left out", reason.what());
    }
  }

  // The file's attributes may have been lost on the way, so the file is not passed over in silence.
  void note_unread(const LooseFile& loose) {
    const std::string path = top_.path_of(loose.path);
    if (is_side_file_name(std::string(loose.name())) || is_for_people(loose.name())) return;
    loading_.use.foreign.erase(path);
    loading_.use.chosen.insert(path);
    loading_.findings.note_unused(
        "{} is left out, as it is no .npy file, and lacks user.shape or user.dtype", path);
  }

  void finish() {
    for (auto& [folder, files] : by_folder_) {
      Component component{folder.empty() ? "" : unescaped(folder),
                          folder.empty() ? catalog_.folder : top_.subfolder(folder)};
      component.needs_no_config = std::ranges::any_of(files, has_blocks);
      if (component.needs_no_config) mark_outer_scales(files);
      restore_metadata(files[0]);
      add_component(catalog_, std::move(component), files);
    }
  }

 private:
  static bool has_blocks(const WeightFile& file) {
    return std::ranges::any_of(file.tensors, is_block_type, &StoredTensor::dtype);
  }

  void claim(const std::string& folder, StoredTensor& tensor, const Source& source) {
    if (tensor.storage == nullptr) return;
    const auto [earlier, is_new] =
        claims_.try_emplace({folder, std::string(tensor.name)}, &tensor, source.path());
    if (is_new) return;
    loading_.findings.damage("{}: tensor {} is also in {}; remove one of them", source.path(),
                             quote(tensor.name), earlier->second.second);
    tensor.storage = earlier->second.first->storage = nullptr;
  }

  // `cp -a` copies the attributes of a mount's top folder too.
  void restore_metadata(WeightFile& file) const {
    constexpr std::string_view prefix = "user.metadata.";
    for (const auto& [key, value] : top_.attributes(".")) {
      if (key.starts_with(prefix))
        file.metadata.emplace_back(valid_utf8(key.substr(prefix.size())), valid_utf8(value));
    }
  }

  Catalog& catalog_;
  const Folder& top_;
  Loading& loading_;
  std::map<std::string, std::vector<WeightFile>> by_folder_;
  std::map<std::pair<std::string, std::string>, std::pair<StoredTensor*, std::string>> claims_;
};

}  // namespace

void load_loose_folder(Catalog& catalog, const WeightSearch& search, Loading& loading) {
  if (has_other_weights(search, loading.use)) return;
  const LooseListing listing = list_files_below(catalog.folder);
  if (std::ranges::none_of(listing.files, holds_tensors)) return;
  if (listing.has_stopped_early) {
    fail(EFBIG, "{} holds over {} names, the limit for loose tensors; name a subfolder or a file",
         catalog.path, max_loose_files);
  }
  LooseLoader loader(catalog, loading);
  for (const LooseFile& file : listing.files)
    holds_tensors(file) ? loader.read(file) : loader.note_unread(file);
  loader.finish();
  if (!catalog.files.empty() || loading.findings.saw_damage()) return;
  const auto reason = std::ranges::find(catalog.findings, Severity::omission, &Finding::severity);
  fail(ENOTSUP, "no tensor of {} can be shown: {}", catalog.path, reason->text);
}

}  // namespace stfs
