#include "distributed/dcp_data_file.h"

#include "base/text.h"
#include "distributed/sharded_safetensors.h"
#include "format/zip/reader.h"

namespace stfs {
namespace {

// A range of a file, as a file of its own.
class InnerSource final : public Source {
 public:
  InnerSource(const Source& outer, ByteRange range)
      : Source(fmt::format("{} from byte {}", outer.path(), range.offset)),
        outer_(outer),
        range_(range) {}

  uint64_t size() const override { return range_.length; }
  timespec modified() const override { return outer_.modified(); }
  bool is_public() const override { return outer_.is_public(); }
  void drop_cached_bytes() const override { outer_.drop_cached_bytes(); }
  void verify() const override { outer_.verify(); }

 private:
  void fetch(uint64_t offset, MutableBytes out) const override {
    outer_.read(range_.offset + offset, out);
  }

  const Source& outer_;
  ByteRange range_;
};

}  // namespace

void DcpDataFile::add_piece(ByteRange range) {
  pieces_.push_back(range);
  listed_end_ = std::max(listed_end_, range.offset + range.length);
}

void DcpDataFile::add_value(std::string_view name, ByteRange range) {
  values_.emplace_back(name, range);
  listed_end_ = std::max(listed_end_, range.offset + range.length);
}

bool DcpDataFile::is_zip(ByteRange range) const {
  return range.length >= 4 && source_.read_string(range.offset, 4) == "PK\3\4";
}

WeightFile DcpDataFile::read_inner_file(ByteRange range) const {
  Reserve reserve;
  return read_weight_file_or_rank(std::make_unique<InnerSource>(source_, range), false, reserve);
}

DcpDataFile::SafetensorsPart DcpDataFile::read_safetensors_part() const {
  const uint64_t start = pieces_.front().offset;
  SafetensorsPart part{read_inner_file({start, source_.size() - std::min(start, source_.size())})};
  for (const StoredTensor& tensor : part.file.tensors) part.tensors.emplace(tensor.name, &tensor);
  part.starts = saved_offsets_of(part.file);
  return part;
}

Tensor DcpDataFile::open(const DcpPiece& piece) const {
  Shape start;
  Shape sizes;
  for (const Interval& interval : piece.region) {
    start.push_back(interval.begin);
    sizes.push_back(interval.size());
  }
  WeightFile zip;
  const WeightFile* inner = &zip;
  const StoredTensor* found = nullptr;
  if (is_zip(piece.range)) {
    zip = read_inner_file(piece.range);
    if (zip.tensors.size() == 1 && zip.quantisations.empty() && zip.shares.empty())
      found = zip.tensors.data();
    if (!zip.findings.empty()) fail_damaged("{}", zip.findings.front().text);
  } else if (piece.range.offset == pieces_.front().offset) {
    const SafetensorsPart& part = safetensors_.get();
    inner = &part.file;
    const auto tensor = part.tensors.find(piece.name);
    const auto saved = part.starts.find(piece.name);
    if (tensor != part.tensors.end() && (saved == part.starts.end() || saved->second == start))
      found = tensor->second;
  }
  if (found == nullptr || found->storage != inner->source.get() ||
      found->converted_to.value_or(found->dtype) != piece.dtype ||
      !std::ranges::equal(found->shape(), sizes)) {
    fail_damaged(
        "{} does not hold the piece of {} that should start at byte {}, {} of shape {}; it is "
        "damaged, or from another save than its .metadata",
        source_.path(), quote(piece.name), piece.range.offset, code_of(piece.dtype),
        bracketed(sizes));
  }
  StoredTensor stored = *found;
  stored.storage = &source_;
  stored.offset += piece.range.offset;
  return stored.tensor();
}

// A writer may store any bytes as a value, though torch's own planner always uses torch.save.
std::optional<WeightFile> DcpDataFile::read_value(ByteRange range) const {
  try {
    if (is_zip(range)) return read_inner_file(range);
  } catch (const Damage&) {
    source_.verify();
  }
  return std::nullopt;
}

Metadata DcpDataFile::read_values() const {
  Metadata values;
  for (const auto& [name, range] : values_) {
    const std::optional<WeightFile> inner = read_value(range);
    if (!inner) {
      values.emplace_back(name,
                          fmt::format("({} that cannot be read)", plural(range.length, "byte")));
      continue;
    }
    for (const auto& [key, text] : inner->metadata)
      values.emplace_back(key == "value" ? name : fmt::format("{}.{}", name, key), text);
    for (const StoredTensor& tensor : inner->tensors)
      values.emplace_back(fmt::format("{}.{}", name, tensor.name), "(a tensor, not shown)");
  }
  return values;
}

// Opening a piece checks its pickle, so only the values are listed.
std::vector<Checksum> DcpDataFile::list_checksums() const {
  std::vector<Checksum> checksums;
  for (const ByteRange& range : pieces_) {
    try {
      if (!is_zip(range)) continue;
      const InnerSource zip(source_, range);
      for (const Checksum& member : checksums_of_archive(zip)) {
        if (member.storage != &zip || member.part.find("/data/") == member.part.npos) continue;
        checksums.push_back({fmt::format("the piece at byte {}", range.offset), member.crc,
                             &source_, range.offset + member.offset, member.size});
      }
    } catch (const Damage&) {
      // Reading the piece will report it.
    }
  }
  return checksums;
}

}  // namespace stfs
