#include <deque>
#include <filesystem>
#include <set>
#include <unordered_map>

#include "base/text.h"
#include "distributed/checkpoint.h"
#include "distributed/names.h"
#include "distributed/sharded_safetensors.h"
#include "io/config.h"

namespace stfs {
namespace {

std::string name_of(const WeightFile& file) {
  return std::filesystem::path(file.source->path()).filename();
}

// Holes would show most missing ranks, but not one that has whole tensors of its own, as a stage
// of a pipeline does.
void check_world(const CheckpointSite& site, std::span<const WeightFile> files) {
  uint64_t world = 1;
  std::set<uint64_t> ranks;
  for (const WeightFile& file : files) {
    for (const auto& [name, share] : file.shares) world = std::max(world, share.fewest_ranks);
    if (const auto rank = rank_in(name_of(file))) ranks.insert(rank->number);
  }
  const std::string first = name_of(files.front());
  const std::optional<NumberedName> pattern = number_after("rank", first);
  if (!pattern) {
    if (files.size() == world) return;
    return site.findings.damage("{} was saved by one of {}, but {} such {} there",
                                files.front().source->path(), plural(world, "rank"), files.size(),
                                files.size() == 1 ? "file is" : "files are");
  }
  std::optional<uint64_t> stated;
  if (const auto in_name = number_after("world_size", first)) {
    stated = in_name->number;
  } else if (site.folder.has("fsdp_config.json")) {
    stated = read_config(*site.folder.open("fsdp_config.json")).top()["world_size"].integer();
  }
  world = std::max(world, *ranks.rbegin() + 1);
  if (stated && *stated < world) {
    return site.findings.damage(
        "{}: the world size is {}, but the files are from {}; keep one save's",
        site.folder.path_of(pattern->family()), *stated, plural(world, "rank"));
  }
  world = stated.value_or(world);
  check_shard_count(site.folder.path(), world);
  for (uint64_t rank = 0; rank < world; ++rank) {
    if (ranks.contains(rank)) continue;
    site.findings.damage("{} is missing or damaged: the world size is {}; copy that rank's file",
                         site.folder.path_of(pattern->with(rank)), world);
  }
}

// A tensor that was not cut is whole in each file that has it.
RankShare whole_share(const StoredTensor& tensor) {
  return {.dtype = tensor.converted_to.value_or(tensor.dtype),
          .shape = Shape(tensor.shape().begin(), tensor.shape().end()),
          .pieces = {RankShare::Piece{Shape(tensor.rank), tensor}}};
}

// The shares of one tensor.
class Gathering {
 public:
  Gathering(std::string_view name, const RankShare& first, const Source& file)
      : list_(name, first.dtype, first.shape), first_(describe(first)), first_file_(file) {}

  void add(const RankShare& share, const Source& file) {
    if (const std::string own = describe(share); own != first_)
      list_.reject(
          fmt::format("is {} in {}, but {} in {}", first_, first_file_.path(), own, file.path()));
    for (const auto& [start, values] : share.pieces) {
      if (values.converted_to.value_or(values.dtype) != share.dtype)
        list_.reject("has pieces of several dtypes in " + file.path());
      list_.add(start, values.shape(), file);
      pieces_.push_back(values);
    }
  }

  void join(Checkpoint& checkpoint) && {
    checkpoint.add(std::move(list_), [pieces = std::move(pieces_)](uint32_t number) {
      return pieces[number].tensor();
    });
  }

 private:
  static std::string describe(const RankShare& share) {
    return fmt::format("{} {}{}{}", code_of(share.dtype), bracketed(share.shape),
                       share.plan.empty() ? "" : " on ", share.plan);
  }

  PieceList list_;
  std::string first_;
  const Source& first_file_;
  std::vector<StoredTensor> pieces_;
};

}  // namespace

bool holds_pieces(const WeightFile& file) {
  if (!file.shares.empty()) return true;
  // A single rank writes the same record, and its pieces are whole.
  const auto starts = saved_offsets_of(file);
  const auto is_inside = [](const auto& each) {
    return std::ranges::any_of(each.second, std::identity());
  };
  return !starts.empty() &&
         (safetensors_rank_in(name_of(file)) || std::ranges::any_of(starts, is_inside));
}

Checkpoint join_ranks(const CheckpointSite& site, std::vector<WeightFile> files) {
  if (files.front().format->name == "safetensors") {
    make_shares_of_safetensors(site, files);
  } else {
    check_world(site, files);
    for (WeightFile& file : files) keep_metadata_from_exports(file);
  }
  std::deque<Gathering> tensors;
  std::unordered_map<std::string_view, Gathering*> by_name;
  for (WeightFile& file : files) {
    const auto shares = std::exchange(file.shares, {});
    for (const StoredTensor& tensor : std::exchange(file.tensors, {})) {
      const auto found = shares.find(tensor.name);
      const RankShare share = found != shares.end() ? found->second : whole_share(tensor);
      Gathering*& gathering = by_name[tensor.name];
      if (gathering == nullptr) gathering = &tensors.emplace_back(tensor.name, share, *file.source);
      gathering->add(share, *file.source);
    }
  }
  Checkpoint checkpoint(site.folder.path(), site.findings);
  checkpoint.files = std::move(files);
  for (Gathering& tensor : tensors) std::move(tensor).join(checkpoint);
  return checkpoint;
}

}  // namespace stfs
