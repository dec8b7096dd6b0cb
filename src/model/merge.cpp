#include "model/merge.h"

#include <unistd.h>

#include <atomic>
#include <filesystem>

#include "base/error.h"
#include "base/parallel.h"
#include "base/reserve.h"
#include "base/text.h"
#include "format/limits.h"
#include "format/weight_file.h"

namespace stfs {
namespace {

// A file that could not be read, which `partial` allows, has no source.
using Files = std::vector<WeightFile>;

// Headers are fetched side by side even on few cores, since on a network each one is a wait.
constexpr size_t reading_threads = 8;

// Errors of this machine, and limits, are no damage to the model: `partial` does not excuse them.
bool is_damage(const Error& error) {
  return error.code() == EINVAL || error.code() == ENOENT || error.code() == EIO;
}

// Root can read anything, so whoever owns a model could plant a link to a stranger's file in it,
// and be shown that file by a mount with `uid=` or `umask=`.
void refuse_planted_link(const Source& source, const std::string& folder) {
  if (geteuid() != 0 || source.is_public() || source.real_path() == source.path()) return;
  std::filesystem::path step = source.path();
  for (; step.native().size() >= folder.size() && step.has_relative_path();
       step = step.parent_path()) {
    struct stat status {};
    if (lstat(step.c_str(), &status) != 0) fail_errno("cannot examine {}", step.string());
    if (status.st_uid == 0 || status.st_uid == source.owner()) continue;
    fail(EACCES,
         "{} leads to another user's private file, and root does not follow such a link; mount "
         "without root, or copy the file into the model",
         source.path());
  }
}

std::unique_ptr<Source> open_shard(const std::string& path, const Selection& selection, IoMode io) {
  try {
    auto source = std::make_unique<Source>(path, io);
    refuse_planted_link(*source, selection.component.folder);
    return source;
  } catch (const Error& error) {
    if (error.code() != ENOENT && error.code() != ENOTDIR) throw;
    fail(ENOENT, "{} is missing: {}; download it", path,
         selection.index ? selection.index->path() + " names it" : "its symlink leads nowhere");
  }
}

Files read_files(const Selection& selection, const ReadOptions& options, Findings& findings,
                 uint64_t tensors_so_far) {
  std::vector<std::string> paths;
  for (const FileSet& set : selection.sets) {
    paths.insert(paths.end(), set.paths.begin(), set.paths.end());
  }
  Files files(paths.size());
  std::vector<std::string> failures(paths.size());
  std::atomic<uint64_t> tensor_count = tensors_so_far;
  parallel_for(paths.size(), reading_threads, [&](size_t i) {
    try {
      files[i] = read_weight_file(open_shard(paths[i], selection, options.io), options);
    } catch (const Error& error) {
      if (!is_damage(error) || (!options.partial && error.code() != ENOENT)) throw;
      failures[i] = error.what();
      files[i].is_damaged = true;
    }
    check_tensor_count(paths[i], tensor_count += files[i].tensors.size());
  });
  for (const std::string& failure : failures) {
    if (!failure.empty()) findings.damage("{}", failure);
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

void follow_index(const ShardIndex& index, Files& files, Findings& findings) {
  struct Stray {
    StoredTensor* tensor;
    std::optional<uint32_t> entry;
  };
  // Each entry is written only by the thread of the shard that it names.
  std::vector<uint8_t> is_found(index.entries().size());
  std::vector<std::vector<Stray>> strays(files.size());
  parallel_for(files.size(), useful_cores(), [&](size_t shard) {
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

  SeenTensors shown;
  for (size_t shard = 0; shard < files.size(); ++shard) {
    for (const auto& [tensor, entry] : strays[shard]) {
      const std::string& path = files[shard].source->path();
      if (entry && (is_found[*entry] || files[index.entries()[*entry].shard].is_damaged)) {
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
    } else if (!files[shard].is_damaged) {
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

void merge_selection(Checkpoint& checkpoint, const Selection& selection, const ReadOptions& options,
                     Findings& findings) {
  Files files = read_files(selection, options, findings, checkpoint.tensors.size());
  if (selection.index) {
    checkpoint.is_public &= selection.index->is_public();
    follow_index(*selection.index, files, findings);
    return add_component(checkpoint, selection.component, files);
  }

  std::vector<std::span<WeightFile>> sets;
  std::span<WeightFile> rest = files;
  for (const FileSet& set : selection.sets) {
    sets.push_back(rest.first(set.paths.size()));
    rest = rest.subspan(set.paths.size());
    check_numbered_set(sets.back(), findings);
  }
  if (sets.size() == 1 || !names_clash(files)) {
    return add_component(checkpoint, selection.component, files);
  }
  for (size_t i = 0; i < sets.size(); ++i) {
    Component component = selection.component;
    component.path += (component.path.empty() ? "" : "/") + selection.sets[i].name;
    add_component(checkpoint, std::move(component), sets[i]);
  }
}

void add_component(Checkpoint& checkpoint, Component component, std::span<WeightFile> files) {
  check_shard_count(checkpoint.path, checkpoint.components.size() + 1);
  const auto number = static_cast<uint16_t>(checkpoint.components.size());
  checkpoint.components.push_back(std::move(component));
  if (number == 0) {
    size_t count = 0;
    for (const WeightFile& file : files) count += file.tensors.size();
    reserve_in_huge_pages(checkpoint.tensors, count);
  }
  for (WeightFile& file : files) {
    if (!file.source) continue;
    for (StoredTensor& tensor : std::exchange(file.tensors, {})) {
      tensor.component = number;
      if (tensor.storage != nullptr) checkpoint.tensors.push_back(tensor);
    }
    for (std::string& warning : std::exchange(file.warnings, {})) {
      checkpoint.warnings.push_back(std::move(warning));
    }
    file.component = number;
    checkpoint.is_public &= file.source->is_public();
    checkpoint.files.push_back(std::move(file));
  }
}

}  // namespace stfs
