#include "format/gguf/reader.h"

#include <set>

#include "base/checked.h"
#include "base/limits.h"
#include "base/text.h"
#include "format/gguf/keys.h"
#include "format/weight_file.h"

namespace stfs {
namespace gguf {
namespace {

constexpr uint64_t default_alignment = 32;

// Prism's fork gives the number of Q2_0 to blocks of this size. Only the offsets tell them apart.
constexpr Block prism_block{128, 34};

// The numbers that GGUF gives to dtypes. Those in the gaps are retired. Forks have reused some, so
// we do not guess what they mean.
std::optional<Dtype> dtype_with_id(uint32_t id) {
  using enum Dtype;
  using Row = std::pair<uint32_t, Dtype>;
  static constexpr auto rows = std::to_array<Row>({
      {0, f32},     {1, f16},    {2, q4_0},     {3, q4_1},    {6, q5_0},     {7, q5_1},
      {8, q8_0},    {9, q8_1},   {10, q2_k},    {11, q3_k},   {12, q4_k},    {13, q5_k},
      {14, q6_k},   {15, q8_k},  {16, iq2_xxs}, {17, iq2_xs}, {18, iq3_xxs}, {19, iq1_s},
      {20, iq4_nl}, {21, iq3_s}, {22, iq2_s},   {23, iq4_xs}, {24, i8},      {25, i16},
      {26, i32},    {27, i64},   {28, f64},     {29, iq1_m},  {30, bf16},    {34, tq1_0},
      {35, tq2_0},  {39, mxfp4}, {40, nvfp4},   {41, q1_0},   {42, q2_0},
  });
  const auto* const row = std::ranges::find(rows, id, &Row::first);
  return row == rows.end() ? std::nullopt : std::optional(row->second);
}

// The bytes that a tensor claims, from the start of the data.
struct Extent {
  uint64_t begin;
  std::optional<uint64_t> size;  // Nothing if its entry is of no use.
  uint32_t tensor;
};

class HeaderReader {
 public:
  HeaderReader(WeightFile& file, Findings& findings)
      : file_(file), findings_(findings), fields_(*file.source), path_(file.source->path()) {}

  void read() {
    keys_ = read_keys(fields_, findings_);
    read_alignment();
    read_part();
    for (uint64_t i = 0; i < fields_.tensor_count(); ++i) read_entry();
    data_start_ = round_up(fields_.position(), alignment_);
    const auto place = [](const Extent& extent) { return std::pair(extent.begin, extent.size); };
    std::ranges::stable_sort(extents_, {}, place);
    reject_prism_blocks();
    reject_repeated_names(file_, findings_);
    check_tiling();
    std::erase_if(file_.tensors, [](const StoredTensor& t) { return t.storage == nullptr; });
    for (StoredTensor& tensor : file_.tensors) tensor.offset += data_start_;
    file_.metadata = std::move(keys_.values);
    file_.read_all_metadata = read_all_keys;
  }

 private:
  std::optional<uint64_t> count_named(std::string_view key) const {
    const auto found = std::ranges::find(keys_.values, key, &Metadata::value_type::first);
    if (found == keys_.values.end()) return std::nullopt;
    if (const auto count = parse_integer<uint32_t>(found->second)) return count;
    fail_damaged("{}: {} should be a count, but is {}; download or save the file again", path_, key,
                 quote(found->second));
  }

  void read_alignment() {
    alignment_ = count_named("general.alignment").value_or(default_alignment);
    if (std::has_single_bit(alignment_)) return;
    fail_damaged("{}: general.alignment should be a power of two, but is {}; save the file again",
                 path_, alignment_);
  }

  // A file that was merged from parts keeps these keys, with a count of 0.
  void read_part() {
    const uint64_t count = count_named("split.count").value_or(0);
    if (count < 2) return;
    check_shard_count(path_, count);
    file_.part = {count_named("split.no").value_or(0), count, count_named("split.tensors.count")};
  }

  // A tensor stays without a storage, and is dropped at the end, unless all is well with it.
  void read_entry() {
    StoredTensor& tensor = file_.tensors.emplace_back();
    tensor.name = file_.arena.keep(fields_.string());
    const auto rank = fields_.number<uint32_t>();
    check_rank(path_, tensor.name, rank);
    Shape shape(rank);
    for (size_t i = rank; i-- > 0;) shape[i] = fields_.number<uint64_t>();
    const auto id = fields_.number<uint32_t>();
    tensor.offset = fields_.number<uint64_t>();
    check_header_size(path_, "header", fields_.position());

    const std::optional<Dtype> dtype = dtype_with_id(id);
    if (!dtype) reject_type(tensor, id);
    const std::optional<uint64_t> size = dtype ? size_of(tensor, *dtype, shape) : std::nullopt;
    extents_.push_back({tensor.offset, size, static_cast<uint32_t>(file_.tensors.size() - 1)});
    if (!size || !take_true_shape(tensor, shape)) return;
    tensor.storage = file_.source.get();
    tensor.axes = file_.arena.keep<uint64_t>(shape).data();
    tensor.rank = static_cast<uint8_t>(shape.size());
    tensor.dtype = *dtype;
    tensor.encoding.big_endian = fields_.is_big_endian() && width_of(*dtype) != 1;
  }

  std::optional<uint64_t> size_of(StoredTensor& tensor, Dtype dtype, const Shape& shape) {
    const std::optional<uint64_t> size = byte_count(dtype, shape);
    if ((shape.empty() ? 1 : shape.back()) % block_of(dtype).elements != 0) {
      reject(tensor, fmt::format("is {} of shape {}, whose rows are not whole blocks of {}",
                                 code_of(dtype), bracketed(shape), block_of(dtype).elements));
    } else if (!size || !checked_add(tensor.offset, *size)) {
      reject(tensor, fmt::format("is {} of shape {} at data offset {}, which overflows",
                                 code_of(dtype), bracketed(shape), tensor.offset));
    } else if (tensor.offset % alignment_ != 0) {
      reject(tensor, fmt::format("starts at data offset {}, which is no multiple of {}",
                                 tensor.offset, alignment_));
    } else {
      return size;
    }
    return std::nullopt;
  }

  bool take_true_shape(StoredTensor& tensor, Shape& shape) {
    const auto found = keys_.true_shapes.find(tensor.name);
    if (found == keys_.true_shapes.end()) return true;
    if (element_count(found->second) != element_count(shape)) {
      reject(tensor, fmt::format("is stored as {}, which cannot be its comfy.gguf.orig_shape, {}",
                                 bracketed(shape), bracketed(found->second)));
      return false;
    }
    shape = found->second;
    return true;
  }

  void reject(StoredTensor& tensor, std::string_view problem) {
    findings_.damage("{}: tensor {} {}; download or save the file again", path_, quote(tensor.name),
                     problem);
    tensor.storage = nullptr;
  }

  void reject_type(StoredTensor& tensor, uint32_t id, std::string_view detail = "") {
    findings_.damage(
        "{}: tensor {} has the unknown type {}{}, which is retired, new or from a fork of ggml; "
        "use "
        "another quantisation",
        path_, quote(tensor.name), id, detail);
    tensor.storage = nullptr;
  }

  uint64_t available() const {
    return file_.source->size() - std::min(file_.source->size(), data_start_);
  }

  bool is_q2_0(const Extent& extent) const {
    return extent.size && file_.tensors[extent.tensor].dtype == Dtype::q2_0;
  }

  // Whether the room up to the next tensor is too small for Q2_0, and right for Prism's blocks.
  bool has_prism_size(size_t i) const {
    if (!is_q2_0(extents_[i])) return false;
    const uint64_t end = i + 1 < extents_.size() ? extents_[i + 1].begin : available();
    const uint64_t room = end - std::min(end, extents_[i].begin);
    const uint64_t count = element_count(file_.tensors[extents_[i].tensor].shape()).value_or(0);
    const uint64_t size = count / prism_block.elements * prism_block.bytes;
    return room < extents_[i].size && size <= room && room <= round_up(size, alignment_);
  }

  // Padding hides the difference in a small tensor, so any tensor that shows the difference
  // decides for all.
  void reject_prism_blocks() {
    bool is_prism = false;
    for (size_t i = 0; i < extents_.size() && !is_prism; ++i) is_prism = has_prism_size(i);
    for (Extent& extent : extents_) {
      if (!is_prism || !is_q2_0(extent)) continue;
      reject_type(file_.tensors[extent.tensor], 42, " (not Q2_0, but 128 values in 34 bytes)");
      extent.size.reset();
    }
  }

  // Sorted by offset, the tensors must cover the data, except for padding.
  void check_tiling() {
    uint64_t covered = 0;
    StoredTensor* furthest = nullptr;
    bool is_end_known = true;
    for (const Extent& extent : extents_) {
      StoredTensor& tensor = file_.tensors[extent.tensor];
      if (furthest != nullptr && extent.begin < covered && extent.size != 0) {
        reject(tensor, fmt::format("starts at data offset {} and overlaps {}, which ends at {}",
                                   extent.begin, quote(furthest->name), covered));
        furthest->storage = nullptr;
      } else if (is_end_known && extent.size && extent.begin > round_up(covered, alignment_)) {
        report_gap(furthest, extent.begin - covered, tensor);
      }
      is_end_known = extent.size.has_value();
      if (!extent.size) continue;
      const uint64_t end = extent.begin + *extent.size;
      if (end > available()) {
        findings_.damage(
            "{} is cut short: tensor {} ends at byte {}, but the file has {}; download or copy it "
            "again",
            path_, quote(tensor.name), data_start_ + end, file_.source->size());
        tensor.storage = nullptr;
      }
      if (end > covered) {
        covered = end;
        furthest = &tensor;
      }
    }
    if (is_end_known && round_up(covered, alignment_) < available()) {
      report_trailing_bytes(*file_.source, data_start_ + round_up(covered, alignment_),
                            "the last tensor", findings_);
    }
  }

  // A gap after a tensor of blocks suggests a fork that gives the type's number another layout.
  void report_gap(StoredTensor* before, uint64_t size, const StoredTensor& after) {
    if (before != nullptr && is_block_type(before->dtype)) {
      reject(*before, fmt::format("is followed by a gap of {} bytes, so its blocks may not be {}",
                                  size, code_of(before->dtype)));
    } else {
      findings_.warn("{}: ignoring a gap of {} before tensor {}, which ggml refuses", path_,
                     plural(size, "byte"), quote(after.name));
    }
  }

  WeightFile& file_;
  Findings& findings_;
  Fields fields_;
  const std::string& path_;
  Keys keys_;
  uint64_t alignment_ = default_alignment;
  uint64_t data_start_ = 0;
  std::vector<Extent> extents_;
};

}  // namespace
}  // namespace gguf

Reader recognise_gguf(std::string_view start) {
  if (!start.starts_with(gguf::magic)) return nullptr;
  return [](WeightFile& file, Findings& findings, Reserve&) {
    gguf::HeaderReader(file, findings).read();
  };
}

void mark_outer_scales(std::span<WeightFile> files) {
  constexpr std::string_view suffix = ".scale";
  std::set<std::string_view> scaled;
  for (const WeightFile& file : files) {
    for (const StoredTensor& tensor : file.tensors) {
      if (tensor.name.ends_with(suffix))
        scaled.insert(tensor.name.substr(0, tensor.name.size() - suffix.size()));
    }
  }
  for (WeightFile& file : files) {
    for (StoredTensor& tensor : file.tensors) {
      const std::string_view layer = tensor.name.substr(0, tensor.name.rfind(".weight"));
      tensor.encoding.scaled_elsewhere =
          tensor.dtype == Dtype::nvfp4 && (scaled.contains(layer) || scaled.contains(tensor.name));
    }
  }
}

}  // namespace stfs
