#include "distributed/sharded_safetensors.h"

#include <filesystem>
#include <set>

#include "base/checked.h"
#include "base/text.h"
#include "distributed/names.h"
#include "io/config.h"

namespace stfs {
namespace {

constexpr std::string_view sharding_key = "DCP_SHARDING_INFO";

// What the pieces of one tensor tell about one of its axes.
struct AxisExtent {
  uint64_t length = 0;
  uint64_t longest_piece = 0;
  std::set<uint64_t> starts;
  bool has_empty_piece = false;

  bool ends_short() const { return has_empty_piece || length != starts.size() * longest_piece; }
  // Whether these could be the first pieces of a longer axis, which was cut into equal parts.
  bool could_be_start_of(uint64_t whole) const {
    return !ends_short() && length > 0 && length < whole &&
           divide_up(whole, starts.size() + 1) >= longest_piece;
  }
};

using Extents = std::map<std::string_view, std::vector<AxisExtent>>;

// Names are shard-RANK-model-PART-of-PARTS. A rank writes no file for a part that it has nothing
// of.
void check_file_numbers(const CheckpointSite& site, std::span<const WeightFile> files) {
  std::set<uint64_t> ranks;
  std::set<uint64_t> parts;
  std::set<uint64_t> totals;
  for (const WeightFile& file : files) {
    const std::string name = std::filesystem::path(file.source->path()).filename();
    const auto rank = safetensors_rank_in(name);
    const auto part = number_after("-model", name);
    const auto total = number_after("-of", name);
    if (!rank || !part || !total) return;
    ranks.insert(*rank);
    parts.insert(part->number);
    totals.insert(total->number);
  }
  const auto first_gap = [](const std::set<uint64_t>& numbers) {
    uint64_t gap = 1;
    while (numbers.contains(gap)) ++gap;
    return gap;
  };
  if (totals.size() > 1) {
    site.findings.damage("{} mixes the files of saves in {} and in {} parts; keep one save's",
                         site.folder.path(), *totals.begin(), *totals.rbegin());
  } else if (first_gap(ranks) < *ranks.rbegin()) {
    site.findings.damage("{} is missing, and with it a rank's pieces; copy it",
                         site.folder.path_of(fmt::format("shard-{:05}-model-*", first_gap(ranks))));
  } else if (first_gap(parts) <= *totals.begin()) {
    site.findings.damage(
        "{} is missing for every rank; copy those files",
        site.folder.path_of(fmt::format("shard-*-model-{:05}-of-*", first_gap(parts))));
  }
}

// Losing the last ranks leaves no hole, only shorter tensors. The config's sizes can show that.
// Returns whether the config vouches for the lengths.
bool compare_with_config(const CheckpointSite& site, const Extents& extents) {
  if (!site.config_folder.has("config.json")) return false;
  const json::Document config = read_config(*site.config_folder.open("config.json"));
  const json::Node text = config.top()["text_config"].or_else(config.top());
  bool vouches = false;
  for (const char* key : {"vocab_size", "hidden_size", "n_embd", "d_model"}) {
    const auto size = static_cast<uint64_t>(text[key].integer().value_or(0));
    const Extents::value_type* shortened = nullptr;
    bool is_reached = false;
    for (const Extents::value_type& tensor : extents) {
      if (tensor.second.empty()) continue;
      // FSDP cuts the first axis. A vocabulary may be padded, and no other axis is as long.
      const AxisExtent& rows = tensor.second.front();
      is_reached |= rows.length == size || (rows.length > size && key == std::string("vocab_size"));
      if (rows.could_be_start_of(size) && (!shortened || rows.length > shortened->second[0].length))
        shortened = &tensor;
    }
    vouches |= is_reached && size > 0;
    if (is_reached || shortened == nullptr) continue;
    fail_damaged(
        "{}: the files of the last rank seem to be missing: config.json has a {} of {}, but no "
        "tensor has that many rows, and the pieces of {} end at {}; copy those files",
        site.folder.path(), key, size, quote(shortened->first), shortened->second[0].length);
  }
  return vouches;
}

// A short piece ends its tensor, and one layer's whole width is another's length.
bool shows_its_end(const Extents& extents) {
  std::set<uint64_t> cut;
  std::set<uint64_t> whole;
  for (const auto& [name, axes] : extents) {
    const bool is_cut =
        std::ranges::any_of(axes, [](const auto& a) { return a.starts.size() > 1; });
    for (const AxisExtent& axis : axes) {
      if (axis.starts.size() > 1 && axis.ends_short()) return true;
      if (is_cut) (axis.starts.size() > 1 ? cut : whole).insert(axis.length);
    }
  }
  return std::ranges::any_of(cut, [&](uint64_t length) { return whole.contains(length); });
}

}  // namespace

std::map<std::string, Shape, std::less<>> saved_offsets_of(const WeightFile& file) {
  const auto record = std::ranges::find(file.metadata, sharding_key, &Metadata::value_type::first);
  if (record == file.metadata.end()) return {};
  const json::Document info(record->second,
                            fmt::format("{}: its {}", file.source->path(), sharding_key));
  std::map<std::string, Shape, std::less<>> starts;
  for (const auto& [name, facts] : info.top().members()) {
    Shape& start = starts[std::string(name)];
    for (const json::Node& offset : facts["saved_offsets"].items()) {
      const int64_t number = offset.integer().value_or(-1);
      if (number < 0) {
        fail_damaged("{}: its {} has an offset of {} that is not a count", file.source->path(),
                     sharding_key, quote(name));
      }
      start.push_back(number);
    }
  }
  return starts;
}

void make_shares_of_safetensors(const CheckpointSite& site, std::span<WeightFile> files) {
  check_file_numbers(site, files);
  Extents extents;
  for (WeightFile& file : files) {
    const auto starts = saved_offsets_of(file);
    for (const StoredTensor& tensor : file.tensors) {
      const auto start = starts.find(tensor.name);
      if (start == starts.end() || start->second.size() != tensor.rank) {
        fail_damaged("{}: its {} does not say where the piece of {} starts; save it again",
                     file.source->path(), sharding_key, quote(tensor.name));
      }
      file.shares[tensor.name] = {.dtype = tensor.dtype,
                                  .pieces = {RankShare::Piece{start->second, tensor}}};
      std::vector<AxisExtent>& axes = extents.try_emplace(tensor.name, tensor.rank).first->second;
      for (size_t i = 0; i < std::min<size_t>(axes.size(), tensor.rank); ++i) {
        const uint64_t size = tensor.shape()[i];
        axes[i].length =
            std::max(axes[i].length, checked_add(start->second[i], size).value_or(max_size));
        axes[i].longest_piece = std::max(axes[i].longest_piece, size);
        axes[i].has_empty_piece |= size == 0;
        axes[i].starts.insert(start->second[i]);
      }
    }
    // An export that kept these would pass for a rank's pieces.
    std::erase_if(file.metadata, [](const auto& pair) { return pair.first.starts_with("DCP_"); });
  }
  for (WeightFile& file : files) {
    for (auto& [name, share] : file.shares) {
      for (const AxisExtent& axis : extents.at(name)) share.shape.push_back(axis.length);
    }
  }
  if (compare_with_config(site, extents) || shows_its_end(extents)) return;
  site.findings.warn(
      "{}: nothing shows that no rank is missing after {}, which would leave the tensors short; "
      "with the model's config.json beside them, that is checked",
      site.folder.path(), std::filesystem::path(files.back().source->path()).filename().string());
}

}  // namespace stfs
