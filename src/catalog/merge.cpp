#include "catalog/merge.h"

#include <atomic>
#include <filesystem>
#include <set>

#include "base/error.h"
#include "base/limits.h"
#include "base/reserve.h"
#include "base/text.h"
#include "catalog/checkpoints.h"
#include "discover/file_name.h"
#include "distributed/checkpoint.h"
#include "distributed/names.h"
#include "format/formats.h"
#include "runtime/parallel.h"

namespace stfs {
namespace {

// A file that is foreign, or is damaged and excused by `partial`, has no source.
using Files = std::vector<WeightFile>;

// Headers are fetched side by side even on few cores, since on a network each header is a wait.
constexpr size_t reading_threads = 8;
constexpr size_t remote_reading_threads = 32;

bool is_damaged(const WeightFile& file) {
  return !file.source || has_finding(file.findings, Severity::damage);
}

// Gives null if the file is missing.
SourcePtr open_shard(const Folder& folder, const std::string& name) {
  try {
    return folder.open(name);
  } catch (const Error& error) {
    if (!folder.has(name)) return nullptr;
    if (error.code() == EINVAL) throw Damage(error.what());  // It is not a regular file.
    throw;
  }
}

// `partial` excuses only Damage. A failed read or a limit says nothing about the shard's bytes, and
// leaving the shard out for that would show less than the model has.
Files read_files(const Selection& selection, Loading& loading, uint64_t tensors_so_far) {
  const Folder& folder = *selection.component.folder;
  std::vector<std::string> names;
  std::vector<const FileSet*> sets;
  for (const FileSet& set : selection.sets) {
    names.insert(names.end(), set.files.begin(), set.files.end());
    sets.resize(names.size(), &set);
  }
  Files files(names.size());
  std::vector<std::string> failures(names.size());
  std::vector<std::optional<ForeignFile>> foreign(names.size());
  std::atomic<uint64_t> tensor_count = tensors_so_far;
  std::atomic<uint64_t> share_count = 0;
  parallel_for_blocking(
      names.size(), folder.is_remote() ? remote_reading_threads : reading_threads, [&](size_t i) {
        const std::string path = folder.path_of(names[i]);
        try {
          if (SourcePtr source = open_shard(folder, names[i])) {
            files[i] =
                read_weight_file_or_rank(std::move(source), loading.partial, loading.reserve);
            if (sets[i]->may_be_foreign && files[i].format->extensions.empty()) {
              files[i] = {};
              throw ForeignFile(path, "NumPy's data", "mount it by its own path");
            }
          } else {
            failures[i] = fmt::format("{} is missing: {}; download it", path,
                                      selection.index ? selection.index->path() + " names it"
                                                      : "its symlink leads nowhere");
          }
        } catch (const Damage& damage) {
          const auto* other_kind = dynamic_cast<const ForeignFile*>(&damage);
          if (other_kind != nullptr && sets[i]->may_be_foreign) {
            foreign[i] = *other_kind;
          } else if (loading.partial) {
            failures[i] = damage.what();
          } else {
            throw;
          }
        }
        // Each rank repeats the names of the tensors that it has a share of.
        check_tensor_count(path,
                           tensor_count += files[i].shares.empty() ? files[i].tensors.size() : 0);
        check_piece_count(path, share_count += files[i].tensors.size());
      });
  for (size_t i = 0; i < names.size(); ++i) {
    if (!failures[i].empty()) loading.findings.damage("{}", failures[i]);
    if (foreign[i]) {
      loading.use.foreign.emplace(folder.path_of(names[i]), *foreign[i]);
    } else {
      loading.use.chosen.insert(folder.path_of(names[i]));
    }
  }
  return files;
}

void leave_out(StoredTensor& tensor) {
  tensor.storage = nullptr;
}

// Remembers names across files.
class SeenTensors {
 public:
  struct Seen {
    StoredTensor* tensor;
    const WeightFile* file;
  };

  // Returns the earlier tensor of this name, if there was one.
  const Seen* add(StoredTensor& tensor, const WeightFile& file) {
    const auto same_name = [&](uint32_t i) { return seen_[i].tensor->name == tensor.name; };
    if (auto earlier = index_.insert(random_hash(tensor.name), seen_.size(), same_name)) {
      return &seen_[*earlier];
    }
    seen_.push_back({&tensor, &file});
    return nullptr;
  }

 private:
  std::vector<Seen> seen_;
  HashIndex index_;
};

// The index says which copy of a repeated name counts. A tensor that lies elsewhere than the index
// says, or that it does not list, is a stray: it is shown with a warning unless it is such a copy.
void follow_index(const ShardIndex& index, Files& files, Findings& findings) {
  struct Stray {
    StoredTensor* tensor;
    std::optional<uint32_t> entry;
  };
  // Each entry is written only by the thread of the shard that it names.
  std::vector<uint8_t> is_found(index.entries().size());
  std::vector<std::vector<Stray>> strays(files.size());
  parallel_for(files.size(), [&](size_t shard) {
    std::vector<StoredTensor>& tensors = files[shard].tensors;
    for (size_t i = 0; i < tensors.size(); ++i) {
      if (i + HashIndex::lookahead < tensors.size())
        index.prefetch(tensors[i + HashIndex::lookahead].name);
      StoredTensor& tensor = tensors[i];
      const std::optional<uint32_t> entry = index.find(tensor.name);
      if (entry && index.entries()[*entry].shard == shard) {
        is_found[*entry] = true;
      } else {
        strays[shard].push_back({&tensor, entry});
      }
    }
  });

  std::vector<bool> is_shard_damaged;
  for (const WeightFile& file : files) is_shard_damaged.push_back(is_damaged(file));

  SeenTensors shown;
  for (size_t shard = 0; shard < files.size(); ++shard) {
    for (const auto& [tensor, entry] : strays[shard]) {
      const std::string& path = files[shard].source->path();
      if (entry && (is_found[*entry] || is_shard_damaged[index.entries()[*entry].shard])) {
        leave_out(*tensor);
      } else if (const auto* earlier = shown.add(*tensor, files[shard])) {
        findings.damage("{}: tensor {} is also in {}, and {} names neither copy; correct the index",
                        path, quote(tensor->name), earlier->file->source->path(), index.path());
        leave_out(*tensor);
        leave_out(*earlier->tensor);
      } else {
        findings.warn("{}: tensor {} is shown, although {} does not list it there", path,
                      quote(tensor->name), index.path());
        if (entry) is_found[*entry] = true;
      }
    }
  }

  for (size_t i = 0; i < is_found.size(); ++i) {
    if (is_found[i]) continue;
    const auto& [name, shard] = index.entries()[i];
    if (!files[shard].source) {
      findings.damage("{}: tensor {} is left out with its shard, {}", index.path(), quote(name),
                      index.shards()[shard]);
    } else if (!is_shard_damaged[shard]) {
      findings.warn("{} lists tensor {}, but {} does not hold it", index.path(), quote(name),
                    index.shards()[shard]);
    }
  }
}

void check_numbered_set(std::span<WeightFile> files, Findings& findings) {
  if (files.size() < 2) return;
  SeenTensors seen;
  for (WeightFile& file : files) {
    for (StoredTensor& tensor : file.tensors) {
      const auto* earlier = seen.add(tensor, file);
      if (earlier == nullptr) continue;
      findings.damage(
          "{}: tensor {} is also in {}, and no index says which counts; download the "
          "index, or mount one file",
          file.source->path(), quote(tensor.name), earlier->file->source->path());
      leave_out(tensor);
      leave_out(*earlier->tensor);
    }
  }
}

bool names_clash(Files& files) {
  SeenTensors seen;
  for (WeightFile& file : files) {
    for (StoredTensor& tensor : file.tensors) {
      if (tensor.storage != nullptr && seen.add(tensor, file) != nullptr) return true;
    }
  }
  return false;
}

}  // namespace

void check_parts(std::span<const WeightFile> files, Findings& findings) {
  const auto first =
      std::ranges::find_if(files, [](const WeightFile& f) { return f.part.has_value(); });
  if (first == files.end()) return;
  const FilePart& set = *first->part;
  const std::string& first_path = first->source->path();

  std::set<uint64_t> numbers;
  uint64_t tensors = 0;
  bool is_sound = true;
  for (const WeightFile& file : files) {
    is_sound &= file.source && !has_finding(file.findings, Severity::damage);
    tensors += file.tensors.size();
    if (!file.source) continue;
    if (file.part && file.part->count == set.count && file.part->number < set.count &&
        file.part->tensors_in_all == set.tensors_in_all && numbers.insert(file.part->number).second)
      continue;
    findings.damage("{} is not another of the {} parts that {} speaks of; download them all again",
                    file.source->path(), set.count, first_path);
    is_sound = false;
  }

  // Where the names tell how many parts there are, the missing parts have been reported by name.
  const auto numbering = numbering_of(std::filesystem::path(first_path).filename());
  if (files.size() < set.count && (!numbering || numbering->total != set.count)) {
    findings.damage(
        "{} is part {} of {}, and the others are missing; put them in one folder, with names that "
        "end like -00001-of-{:05}.gguf",
        first_path, set.number + 1, set.count, set.count);
  } else if (is_sound && files.size() == set.count &&
             set.tensors_in_all.value_or(tensors) != tensors) {
    findings.damage("{} says that its parts hold {}, but they hold {}; download them all again",
                    first_path, plural(*set.tensors_in_all, "tensor"), tensors);
  }
}

void merge_selection(Catalog& catalog, const Selection& selection, Loading& loading) {
  Findings& findings = loading.findings;
  if (selection.kind != CheckpointKind::none) return add_checkpoint(catalog, selection, loading);
  Files files = read_files(selection, loading, catalog.size());
  if (std::ranges::any_of(files, holds_pieces))
    return add_ranks(catalog, selection, std::move(files), loading);
  loading.use.twins.insert(selection.twins.begin(), selection.twins.end());
  if (selection.index) {
    loading.use.chosen.insert(selection.index->path());
    follow_index(*selection.index, files, findings);
    return add_component(catalog, selection.component, files);
  }

  std::vector<std::span<WeightFile>> sets;
  std::span<WeightFile> rest = files;
  for (const FileSet& set : selection.sets) {
    sets.push_back(rest.first(set.files.size()));
    rest = rest.subspan(set.files.size());
    check_parts(sets.back(), findings);
    check_numbered_set(sets.back(), findings);
  }
  if (sets.size() == 1 || !names_clash(files)) {
    return add_component(catalog, selection.component, files);
  }
  if (const std::string& first = selection.sets[0].files[0];
      number_after("rank", first) && !number_after("mp_rank", first)) {
    findings.warn(
        "{} and its fellows seem to be ranks' parts of one model, but record no axis to join them "
        "on; they are shown as they are",
        selection.component.folder->path_of(first));
  }
  for (size_t i = 0; i < sets.size(); ++i) {
    Component component = selection.component;
    component.path += (component.path.empty() ? "" : "/") + selection.sets[i].name;
    component.is_named_for_its_file = true;
    add_component(catalog, std::move(component), sets[i]);
  }
}

void add_component(Catalog& catalog, Component component, std::span<WeightFile> files) {
  const auto first =
      std::ranges::find_if(files, [](const WeightFile& file) { return file.source != nullptr; });
  if (first == files.end()) return;
  if (first->format->join != nullptr) first->format->join(files);
  check_shard_count(catalog.path, catalog.components.size() + 1);
  const auto number = static_cast<uint16_t>(catalog.components.size());
  if (number == 0) {
    size_t count = 0;
    for (const WeightFile& file : files) count += file.tensors.size();
    reserve_in_huge_pages(catalog.entries, count);
  }
  component.first_file = catalog.files.size();
  component.needs_no_config |= first->format->is_whole_model;
  for (WeightFile& file : files) {
    if (!file.source) continue;
    if (!file.has_unshown_state && !has_finding(file.findings, Severity::damage) &&
        !has_finding(file.findings, Severity::omission))
      file.faithful_count = file.tensors.size();
    for (const StoredTensor& tensor : std::exchange(file.tensors, {})) {
      if (tensor.storage != nullptr) catalog.entries.emplace_back(tensor, number);
    }
    for (Finding& finding : file.findings) finding.component = number;
    std::ranges::move(std::exchange(file.findings, {}), std::back_inserter(catalog.findings));
    catalog.files.push_back(std::move(file));
    ++component.file_count;
  }
  catalog.components.push_back(std::move(component));
}

}  // namespace stfs
