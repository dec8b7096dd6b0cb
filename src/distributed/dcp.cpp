#include <set>
#include <unordered_map>

#include "base/checked.h"
#include "base/text.h"
#include "distributed/checkpoint.h"
#include "distributed/dcp_metadata.h"
#include "distributed/names.h"
#include "format/pytorch/torch_dtype.h"

namespace stfs {
namespace {

// Megatron 0.12 stores a tensor as a grid of equal blocks, each of them flattened: the true
// [2,3,4], stored as [2,1,2,6], has blocks of [1,3,2]. Nothing if the two shapes do not fit so.
std::optional<Layout> unflattened(const Shape& stored, const Shape& shape) {
  if (stored.size() != shape.size() + 1 || element_count(shape) != element_count(stored))
    return std::nullopt;
  if (element_count(shape) == 0) return Layout::row_major(shape);
  std::vector<Axis> axes(shape.size());
  uint64_t block_step = stored.back();
  uint64_t step = 1;
  for (size_t i = shape.size(); i-- > 0;) {
    if (shape[i] % stored[i] != 0 || stored[i] > max_shards) return std::nullopt;
    const uint64_t length = shape[i] / stored[i];
    for (uint64_t block = 0; block < stored[i]; ++block)
      axes[i].append(
          {static_cast<int64_t>(block * block_step), length, static_cast<int64_t>(step)});
    block_step *= stored[i];
    step *= length;
  }
  return Layout(0, std::move(axes));
}

// The pieces of one tensor, as all the metadata files list them.
struct ListedTensor {
  struct Piece {
    uint32_t file;
    ByteRange range;
  };

  std::string name;
  std::string torch_dtype;
  Shape shape;
  std::optional<Shape> true_shape;
  std::vector<Piece> pieces;
  std::vector<Interval> regions;  // One after another.
  bool is_disputed = false;

  DcpPiece piece(size_t number, Dtype dtype) const {
    return {name, dtype, Region(regions).subspan(number * shape.size(), shape.size()),
            pieces[number].range};
  }
};

using DataFiles = std::vector<std::shared_ptr<DcpDataFile>>;  // Null where one is missing.

class DcpReader {
 public:
  explicit DcpReader(const CheckpointSite& site)
      : site_(site), checkpoint_(site.folder.path(), site.findings) {}

  Checkpoint read(std::span<const std::string> names) && {
    for (const std::string& name : names) {
      SourcePtr source = site_.folder.open(name);
      read_dcp_metadata(*source, site_.reserve,
                        [&](const DcpListing& listing) { note(listing, source->path()); });
      add_file(std::move(source));
    }
    check_ranks(names);
    open_data_files();
    read_megatron_settings();
    for (std::shared_ptr<ListedTensor>& tensor : tensors_) join(std::exchange(tensor, nullptr));
    return std::move(checkpoint_);
  }

 private:
  struct ListedValue {
    std::string name;
    ListedTensor::Piece place;
  };

  WeightFile& add_file(SourcePtr source) {
    return checkpoint_.files.emplace_back(
        WeightFile{std::move(source), format_with_extension("pt")});
  }

  void note(const DcpListing& listing, const std::string& path) {
    if (!listing.is_tensor) {
      const std::optional<DcpListing::Location>& place = listing.chunks.front().location;
      if (!place) return;
      values_.push_back({std::string(listing.name),
                         ListedTensor::Piece{file_number(place->file, path), place->range}});
      return;
    }
    auto known = by_name_.find(listing.name);
    if (known == by_name_.end()) {
      ListedTensor& added = *tensors_.emplace_back(std::make_shared<ListedTensor>(
          ListedTensor{std::string(listing.name), std::string(listing.dtype), listing.shape,
                       listing.true_shape}));
      known = by_name_.emplace(added.name, &added).first;
    }
    ListedTensor& tensor = *known->second;
    tensor.is_disputed |= tensor.shape != listing.shape || tensor.torch_dtype != listing.dtype;
    if (tensor.is_disputed) return;
    check_piece_count(path, piece_count_ += listing.chunks.size());
    for (const auto& [start, sizes, location] : listing.chunks) {
      if (!location) continue;  // It leaves a hole, unless it is empty.
      tensor.pieces.push_back({file_number(location->file, path), location->range});
      for (size_t axis = 0; axis < start.size(); ++axis)
        tensor.regions.push_back({start[axis], start[axis] + sizes[axis]});
    }
  }

  uint32_t file_number(std::string_view spelling, const std::string& named_in) {
    if (const auto known = file_numbers_.find(spelling); known != file_numbers_.end())
      return known->second;
    check_shard_count(named_in, file_names_.size() + 1);
    file_names_.push_back(clean_relative_path(spelling, named_in));
    return file_numbers_[spellings_.keep(spelling)] = file_names_.size() - 1;
  }

  // Ranks that write their own metadata may hold whole tensors that no other lists. The number of
  // ranks is stored nowhere, but a data file shows that its rank took part.
  void check_ranks(std::span<const std::string> names) {
    if (names.front() == dcp_metadata_name) return;
    const std::set<std::string_view> present(names.begin(), names.end());
    for (size_t rank = 0; rank <= names.size(); ++rank) {
      const std::string name = fmt::format("__{}.metadata", rank);
      if (present.contains(name)) continue;
      if (rank < names.size() || site_.folder.has(fmt::format("__{}_0.distcp", rank))) {
        site_.findings.damage("{} is missing, though other files show that there was such a rank",
                              site_.folder.path_of(name));
      }
    }
  }

  void open_data_files() {
    std::vector<SourcePtr> sources(file_names_.size());
    site_.for_each_file(sources.size(), [&](size_t i) {
      if (site_.folder.has(file_names_[i])) sources[i] = site_.folder.open(file_names_[i]);
    });
    for (size_t i = 0; i < sources.size(); ++i) {
      if (!sources[i]) {
        site_.findings.damage("{} is missing: the checkpoint's metadata names it; copy it",
                              site_.folder.path_of(file_names_[i]));
        data_files_->emplace_back();
        continue;
      }
      const auto data = data_files_->emplace_back(std::make_shared<DcpDataFile>(*sources[i]));
      WeightFile& file = add_file(std::move(sources[i]));
      file.read_all_metadata = [data](const Source&) { return data->read_values(); };
      file.list_checksums = [data](const Source&) { return data->list_checksums(); };
    }
    for (const ListedValue& value : values_) add_value(value);
    for (const std::shared_ptr<ListedTensor>& tensor : tensors_) {
      for (const auto& [file, range] : tensor->pieces) {
        if ((*data_files_)[file]) (*data_files_)[file]->add_piece(range);
      }
    }
    for (const std::shared_ptr<DcpDataFile>& file : *data_files_) {
      if (!file || file->listed_end() <= file->source().size()) continue;
      site_.findings.damage(
          "{} is cut short, or from another save: the metadata needs {} bytes of it, but it has {}",
          file->source().path(), file->listed_end(), file->source().size());
    }
  }

  // A planner that does not flatten its state dict pickles whole dicts of tensors as values.
  void add_value(const ListedValue& value) {
    constexpr uint64_t largest_plain_value = 1500;  // A zip with a tensor is larger.
    const auto& [file, range] = value.place;
    DcpDataFile* const data = (*data_files_)[file].get();
    if (data == nullptr) return;
    data->add_value(value.name, range);
    if (range.length <= largest_plain_value || is_trainers_key(value.name)) return;
    const std::optional<WeightFile> inner = data->read_value(range);
    if (!inner || (inner->tensors.empty() && !has_finding(inner->findings, Severity::omission)))
      return;
    site_.findings.omit_tensor(value.name + '.',
                               "{}: {} is left out: it holds tensors, but was pickled as one "
                               "value; save it as a flat state dict",
                               checkpoint_.path(), quote(value.name));
  }

  // Megatron names its backend in metadata.json, and keeps its settings in common.pt.
  void read_megatron_settings() {
    if (site_.folder.has("metadata.json")) add_file(site_.folder.open("metadata.json"));
    if (!site_.folder.has("common.pt")) return;
    WeightFile common =
        read_weight_file(site_.folder.open("common.pt"), site_.partial, site_.reserve);
    for (const StoredTensor& tensor : std::exchange(common.tensors, {})) {
      site_.findings.note_unused("{}: tensor {} is left out; mount that file by its own path",
                                 common.source->path(), quote(tensor.name));
    }
    std::erase_if(common.findings, [](const Finding& f) { return f.severity != Severity::damage; });
    keep_metadata_from_exports(common);
    checkpoint_.files.push_back(std::move(common));
  }

  void join(const std::shared_ptr<const ListedTensor>& tensor) {
    const std::string& name = tensor->name;
    const TorchDtype* type = torch_dtype_named(split(tensor->torch_dtype, '.').back());
    if (type == nullptr || !type->dtype || type->name.starts_with('q')) {
      return site_.findings.omit_tensor(
          name, "{}: tensor {} is left out: it is of dtype {}, which has no code here",
          checkpoint_.path(), quote(name), quote(tensor->torch_dtype));
    }
    PieceList list = list_pieces(*tensor, *type->dtype);
    std::optional<Layout> layout;
    if (tensor->true_shape && !(layout = unflattened(tensor->shape, *tensor->true_shape)))
      list.reject("has a stored shape that does not fit its true one, " +
                  bracketed(*tensor->true_shape));
    Tensor* whole = checkpoint_.add(
        std::move(list), [tensor, files = data_files_, dtype = *type->dtype](uint32_t number) {
          return (*files)[tensor->pieces[number].file]->open(tensor->piece(number, dtype));
        });
    if (whole != nullptr && layout) whole->layout = std::move(*layout);
  }

  PieceList list_pieces(const ListedTensor& tensor, Dtype dtype) const {
    PieceList list(tensor.name, dtype, tensor.shape);
    if (tensor.is_disputed) list.reject("has another shape or dtype in some ranks' metadata");
    Shape start(tensor.shape.size());
    Shape sizes(tensor.shape.size());
    for (size_t i = 0; i < tensor.pieces.size(); ++i) {
      const DcpPiece piece = tensor.piece(i, dtype);
      std::ranges::transform(piece.region, start.begin(), &Interval::begin);
      std::ranges::transform(piece.region, sizes.begin(), &Interval::size);
      const DcpDataFile* file = (*data_files_)[tensor.pieces[i].file].get();
      if (!file || !fits_inside(piece.range.offset, piece.range.length, file->source().size())) {
        // A replica may still cover for it, so it only keeps its number, as an empty piece.
        if (sizes.empty()) list.reject("is in a file that is missing or cut short");
        std::ranges::fill(sizes, 0);
      } else if (file->listed_end() != file->source().size() && element_count(sizes) != 0) {
        verify_now(*file, piece, list);
      }
      list.add(start, sizes, file != nullptr ? file->source() : *checkpoint_.files.front().source);
    }
    return list;
  }

  // Zips lie end to end and fill their file. Any other file is in the safetensors serialization,
  // whose header says whether it is whole, or may be from another save.
  static void verify_now(const DcpDataFile& file, const DcpPiece& piece, PieceList& list) {
    try {
      file.open(piece);
    } catch (const Damage& damage) {
      list.reject(fmt::format("cannot be read ({})", damage.what()));
    }
  }

  const CheckpointSite& site_;
  Checkpoint checkpoint_;
  std::vector<std::shared_ptr<ListedTensor>> tensors_;
  std::unordered_map<std::string_view, ListedTensor*> by_name_;
  std::vector<ListedValue> values_;
  uint64_t piece_count_ = 0;
  Arena spellings_;
  std::unordered_map<std::string_view, uint32_t> file_numbers_;
  std::vector<std::string> file_names_;
  std::shared_ptr<DataFiles> data_files_ = std::make_shared<DataFiles>();
};

}  // namespace

Checkpoint read_dcp(const CheckpointSite& site, std::span<const std::string> names) {
  return DcpReader(site).read(names);
}

}  // namespace stfs
