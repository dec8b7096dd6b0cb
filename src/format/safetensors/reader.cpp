#include "format/safetensors/safetensors.h"

#include <algorithm>

#include "base/checked.h"
#include "base/error.h"
#include "base/hash_index.h"
#include "base/limits.h"
#include "base/reserve.h"
#include "base/text.h"
#include "format/weight_file.h"
#include "json/reader.h"

namespace stfs {
namespace {

using json::Type;

constexpr uint64_t length_field_size = sizeof(uint64_t);
constexpr size_t typical_entry_size = 100;
constexpr std::string_view metadata_key = "__metadata__";

// The bytes that a tensor claims, from the start of the data.
struct Extent {
  uint64_t begin;
  uint64_t end;
  uint32_t tensor;
};

class HeaderReader {
 public:
  HeaderReader(WeightFile& file, Findings& findings)
      : file_(file), findings_(findings), path_(file.source->path()) {}

  void read() {
    std::string header = read_header_text();
    reserve_in_huge_pages(file_.tensors, header.size() / typical_entry_size);
    reserve_in_huge_pages(extents_, header.size() / typical_entry_size);
    json::parse(header, path_, "header", [&](json::Value top) {
      json::for_each_field(top, [&](std::string_view name, json::Value value) {
        name == metadata_key ? read_metadata(value) : read_entry(name, value);
      });
      keep_names_and_shapes();
    });
    reject_repeated_names(file_, findings_);
    check_tiling();
    std::erase_if(file_.tensors, [](const StoredTensor& t) { return t.storage == nullptr; });
  }

 private:
  std::string read_header_text() {
    const Source& source = *file_.source;
    const auto size = load<uint64_t>(source.read_string(0, length_field_size).data());
    check_header_size(path_, "header", size);
    data_start_ = length_field_size + size;
    if (data_start_ > source.size()) {
      fail_damaged(
          "{} is cut short: its header alone needs {} bytes, but the file has {}; download or "
          "copy it again",
          path_, data_start_, source.size());
    }
    std::string text = json::padded_text(size);
    source.read(length_field_size, mutable_bytes_of(text));

    const size_t end = text.find_last_not_of(std::string_view(" \t\r\n\0", 5)) + 1;
    if (text.find('\0', end) != text.npos) {
      findings_.warn("{}: the header is padded with zero bytes, which other readers refuse", path_);
    }
    text.resize(end);
    return text;
  }

  // Until now, the names lie in the parser's buffer. Shapes go first, so that nothing is padded.
  void keep_names_and_shapes() {
    size_t total = 0;
    for (const StoredTensor& tensor : file_.tensors)
      total += tensor.shape().size_bytes() + tensor.name.size();
    file_.arena = Arena(total);
    for (StoredTensor& tensor : file_.tensors)
      tensor.axes = file_.arena.keep(tensor.shape()).data();
    for (StoredTensor& tensor : file_.tensors) tensor.name = file_.arena.keep(tensor.name);
  }

  void read_metadata(json::Value metadata) {
    if (std::exchange(saw_metadata_, true)) {
      findings_.damage("{}: the header has {} twice; save it again", path_, metadata_key);
    }
    if (metadata.type() == Type::null) return json::skip(metadata, path_, 1);
    if (metadata.type() != Type::object) {
      return findings_.damage("{}: the metadata should be an object, but is {}; save it again",
                              path_, json::describe(metadata, path_, 1));
    }
    json::for_each_field(metadata, [&](std::string_view key, json::Value value) {
      if (value.type() != Type::string) {
        findings_.damage("{}: metadata {} should be a string, but is {}; save it again with text",
                         path_, quote(key), json::describe(value, path_, 2));
        return;
      }
      const std::string_view text = value.get_string();
      // As in the reference library, the last of a repeated key counts.
      const auto same_key = [&](uint32_t i) { return file_.metadata[i].first == key; };
      if (auto earlier = metadata_keys_.insert(random_hash(key), file_.metadata.size(), same_key)) {
        file_.metadata[*earlier].second = text;
      } else {
        file_.metadata.emplace_back(key, text);
      }
    });
  }

  // A tensor stays without a storage, and is dropped at the end, unless all is well with it.
  void read_entry(std::string_view name, json::Value entry) {
    check_tensor_count(path_, file_.tensors.size() + 1);
    StoredTensor& tensor = file_.tensors.emplace_back();
    tensor.name = name;
    if (entry.type() != Type::object) {
      return reject(name, "should be an object, but is " + json::describe(entry, path_, 1));
    }

    std::string_view code;
    std::string problem;
    int dtypes = 0, shapes = 0, ranges = 0;
    json::for_each_field(entry, [&](std::string_view key, json::Value value) {
      if (key == "dtype") {
        ++dtypes;
        if (value.type() == Type::string) {
          code = value.get_string();
        } else {
          problem = "should have a string as its dtype, not " + json::describe(value, path_, 2);
        }
      } else if (key == "shape") {
        ++shapes;
        read_numbers(key, value, shape_, problem);
      } else if (key == "data_offsets") {
        ++ranges;
        read_numbers(key, value, range_, problem);
      } else {
        json::skip(value, path_, 2);
      }
    });
    if (dtypes != 1 || shapes != 1 || ranges != 1) {
      problem =
          fmt::format("should have one each of dtype, shape and data_offsets, not {}, {} and {}",
                      dtypes, shapes, ranges);
    }
    problem.empty() ? accept(tensor, code) : reject(name, problem);
  }

  void read_numbers(std::string_view key, json::Value list, Shape& numbers, std::string& problem) {
    numbers.clear();
    if (list.type() != Type::array) {
      problem = fmt::format("should have an array as its {}, not {}", key,
                            json::describe(list, path_, 2));
      return;
    }
    for (json::Value element : list.get_array()) {
      uint64_t number = 0;
      if (element.get_uint64().get(number) != simdjson::SUCCESS) {
        problem = fmt::format("should have non-negative 64-bit integers in its {}, not {}", key,
                              json::describe(element, path_, 3));
      } else if (numbers.size() <= max_rank) {
        numbers.push_back(number);
      }
    }
  }

  void accept(StoredTensor& tensor, std::string_view code) {
    check_rank(path_, tensor.name, shape_.size());
    if (range_.size() != 2 || range_[0] > range_[1] || range_[1] > max_size) {
      return reject(tensor.name,
                    "should have a start and an end as its data_offsets, not " + bracketed(range_));
    }
    extents_.push_back({range_[0], range_[1], static_cast<uint32_t>(file_.tensors.size() - 1)});

    const std::optional<Dtype> dtype = dtype_from_code(code);
    if (!dtype || *dtype == Dtype::c128) {
      return reject(tensor.name, fmt::format("has the unknown dtype {}, where one of the format's "
                                             "22, such as F32 or BF16, was expected",
                                             quote(code)));
    }
    const std::optional<uint64_t> needed = byte_count(*dtype, shape_);
    if (needed != range_[1] - range_[0]) {
      const bool is_ragged = is_packed(*dtype) && element_count(shape_);
      return reject(tensor.name,
                    fmt::format("is {} of shape {}, which {}, but its data_offsets give {} bytes",
                                code, bracketed(shape_),
                                needed      ? fmt::format("needs {} bytes", *needed)
                                : is_ragged ? "does not fill whole bytes"
                                            : "overflows in size",
                                range_[1] - range_[0]));
    }
    tensor.storage = file_.source.get();
    tensor.offset = data_start_ + range_[0];
    tensor.axes = shapes_.keep<uint64_t>(shape_).data();
    tensor.rank = static_cast<uint8_t>(shape_.size());
    tensor.dtype = *dtype;
  }

  void reject(std::string_view name, std::string_view problem) {
    findings_.damage("{}: tensor {} {}; download or save the file again", path_, quote(name),
                     problem);
  }

  // Sorted by offset, the tensors must cover the data exactly.
  void check_tiling() {
    const auto in_order = [](const Extent& a, const Extent& b) {
      return std::pair(a.begin, a.end) < std::pair(b.begin, b.end);
    };
    if (!std::is_sorted(extents_.begin(), extents_.end(), in_order)) {
      std::sort(extents_.begin(), extents_.end(), in_order);
    }
    const uint64_t available = file_.source->size() - data_start_;
    uint64_t covered = 0;
    StoredTensor* furthest = nullptr;
    for (const Extent& extent : extents_) {
      StoredTensor& tensor = file_.tensors[extent.tensor];
      if (extent.begin > covered) {
        reject(tensor.name, fmt::format("should start at data offset {}, but leaves a gap and "
                                        "starts at {}",
                                        covered, extent.begin));
      } else if (furthest != nullptr && extent.begin < covered) {
        reject(tensor.name,
               fmt::format("starts at data offset {} and overlaps {}, which ends at {}",
                           extent.begin, quote(furthest->name), covered));
        if (extent.begin != extent.end) tensor.storage = furthest->storage = nullptr;
      }
      if (extent.end > available) {
        findings_.damage(
            "{} is cut short: tensor {} ends at byte {}, but the file has {}; download or copy it "
            "again",
            path_, quote(tensor.name), data_start_ + extent.end, file_.source->size());
        tensor.storage = nullptr;
      }
      if (extent.end > covered) {
        covered = extent.end;
        furthest = &tensor;
      }
    }
    if (covered < available) {
      report_trailing_bytes(*file_.source, data_start_ + covered, "the last tensor", findings_);
    }
  }

  WeightFile& file_;
  Findings& findings_;
  const std::string& path_;
  uint64_t data_start_ = 0;
  bool saw_metadata_ = false;
  HashIndex metadata_keys_;
  std::vector<Extent> extents_;
  Arena shapes_;
  Shape shape_;  // These two are reused from entry to entry.
  Shape range_;
};

}  // namespace

std::optional<uint64_t> claimed_header_size(std::string_view start) {
  if (start.size() < length_field_size) return std::nullopt;
  const auto size = load<uint64_t>(start.data());
  const std::string_view header = trim(start.substr(length_field_size));
  return header.empty() || header.starts_with('{') ? std::optional(size) : std::nullopt;
}

Reader recognise_safetensors(std::string_view start) {
  const std::optional<uint64_t> header_size = claimed_header_size(start);
  if (!header_size || *header_size > max_header_size) return nullptr;
  return
      [](WeightFile& file, Findings& findings, Reserve&) { HeaderReader(file, findings).read(); };
}

}  // namespace stfs
