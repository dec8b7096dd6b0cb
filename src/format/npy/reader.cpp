#include "format/npy/npy.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <set>
#include <string>

#include "base/checked.h"
#include "base/error.h"
#include "base/file_names.h"
#include "base/limits.h"
#include "base/text.h"
#include "format/weight_file.h"
#include "format/zip/reader.h"
#include "io/source.h"
#include "tensor/dtype.h"

namespace stfs {
namespace {

inline constexpr std::string_view npy_magic = "\x93NUMPY";

struct NpyHeader {
  std::string type;  // Such as "<f4". Empty for records, whose type is a list of fields.
  bool has_objects = false;
  bool is_column_major = false;
  Shape shape;
  uint64_t size = 0;  // The data follows.
};

// NumPy itself refuses a header of over 10,000 bytes, unless it is told to trust the file.
constexpr uint64_t longest_header = 1 * MiB;

bool is_object_type(std::string_view type) {
  return type.starts_with("|O") || type == "O";
}

class DictParser {
 public:
  DictParser(std::string_view text, NpyHeader& header) : rest_(text), header_(header) {}

  void parse() {
    std::set<std::string_view> keys;
    expect("{");
    for_each_item("}", [&] {
      const std::string_view key = take_string();
      expect(":");
      if (!keys.insert(key).second) malformed("each key once");
      parse_value(key);
    });
    if (keys.size() != 3) malformed("descr, fortran_order and shape");
    if (!trim(rest_).empty()) malformed("the end");
  }

 private:
  void parse_value(std::string_view key) {
    if (key == "descr") {
      accept("[") ? skip_fields() : take_type();
    } else if (key == "fortran_order") {
      header_.is_column_major = accept("True");
      if (!header_.is_column_major) expect("False");
    } else if (key == "shape") {
      expect("(");
      for_each_item(")", [&] { header_.shape.push_back(take_length()); });
    } else {
      malformed("descr, fortran_order or shape");
    }
  }

  template <class Parse>
  void for_each_item(std::string_view end, Parse parse_item) {
    while (!accept(end)) {
      parse_item();
      if (!accept(",")) return expect(end);
    }
  }

  void take_type() {
    header_.type = take_string();
    header_.has_objects = is_object_type(header_.type);
  }

  void skip_fields() {
    for (size_t depth = 1; depth > 0;) {
      if (rest_.empty()) malformed("']'");
      if (rest_[0] == '\'' || rest_[0] == '"') {
        header_.has_objects |= take_string().starts_with("|O");
        continue;
      }
      if (rest_[0] == '[') ++depth;
      if (rest_[0] == ']') --depth;
      rest_.remove_prefix(1);
    }
  }

  std::string_view take_string() {
    accept("u");
    if (!rest_.starts_with('\'') && !rest_.starts_with('"')) malformed("a string");
    size_t end = 1;
    while (end < rest_.size() && rest_[end] != rest_[0]) end += rest_[end] == '\\' ? 2 : 1;
    if (end >= rest_.size()) malformed("a string that ends");
    const std::string_view text = rest_.substr(1, end - 1);
    rest_.remove_prefix(end + 1);
    return text;
  }

  uint64_t take_length() {
    uint64_t length = 0;
    const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), length);
    if (error != std::errc() || length > max_size) malformed("an axis's length");
    rest_.remove_prefix(end - rest_.data());
    accept("L");  // Python 2 marked long integers.
    return length;
  }

  bool accept(std::string_view token) {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!accept(token)) malformed(quote(token));
  }

  [[noreturn]] void malformed(std::string_view expected) const {
    fail_damaged("has a malformed header: expected {}, found {}", expected,
                 trim(rest_).empty() ? "the end" : quote(trim(rest_.substr(0, 24))));
  }

  std::string_view rest_;
  NpyHeader& header_;
};

// The header of a .npy file: a magic number, a version, a length, and the text of a Python dict,
// such as {'descr': '<f4', 'fortran_order': False, 'shape': (3, 4), }. Nothing is evaluated.
// Reads the start of `size` bytes at `offset`. Throws Damage with a phrase such as "is cut short".
NpyHeader read_npy_header(const Storage& storage, uint64_t offset, uint64_t size) {
  NpyHeader header;
  const auto take = [&](uint64_t length) {
    if (length > size - header.size) fail_damaged("is cut short inside its header");
    std::string text(length, '\0');
    storage.read(offset + header.size, mutable_bytes_of(text));
    header.size += length;
    return text;
  };
  const std::string start = take(npy_magic.size() + 2);
  if (!start.starts_with(npy_magic)) fail_damaged("is not a NumPy array");
  const uint8_t version = start[npy_magic.size()];
  if (version < 1 || version > 3)
    fail_damaged("is of .npy version {}, and only 1 to 3 are known", version);
  const uint32_t length =
      version == 1 ? load<uint16_t>(take(2).data()) : load<uint32_t>(take(4).data());
  if (length > longest_header)
    fail_damaged("claims a header of {} bytes, over the limit of 1 MiB", length);
  DictParser(take(length), header).parse();
  return header;
}

void append_column_major_strides(Shape& axes) {
  const size_t rank = axes.size();
  uint64_t stride = 1;
  for (size_t i = 0; i < rank; stride *= axes[i++]) axes.push_back(stride);
}

// Returns how many bytes are left over. Throws Damage or Unsupported, with a phrase.
uint64_t add_array(WeightFile& file, std::string_view name, MemberData data, uint64_t size) {
  const NpyHeader header = read_npy_header(*data.storage, data.offset, size);
  if (header.has_objects) {
    fail_damaged(
        "is an array of Python objects, which is never unpickled; save each of its arrays by "
        "itself");
  }
  const std::string_view type = header.type;
  const std::optional<Dtype> dtype =
      dtype_of_numpy(type.substr(type.find_first_of("<>|=") == 0 ? 1 : 0));
  if (!dtype) {
    fail_unsupported("holds {}, which no tensor can; save it as numbers, with astype()",
                     type.empty() ? "records" : "NumPy's type " + quote(type));
  }
  check_rank(file.source->path(), name, header.shape.size());
  const std::optional<uint64_t> bytes = byte_count(*dtype, header.shape);
  if (!bytes || *bytes > size - header.size) {
    fail_damaged("is cut short: {} {} takes {} bytes, but {} follow the header", code_of(*dtype),
                 bracketed(header.shape), bytes ? std::to_string(*bytes) : "too many",
                 size - header.size);
  }
  Shape axes = header.shape;
  const bool is_strided = header.is_column_major && *bytes > 0;
  if (is_strided) append_column_major_strides(axes);
  file.tensors.push_back({.name = file.arena.keep(name),
                          .storage = data.storage,
                          .offset = data.offset + header.size,
                          .axes = file.arena.keep<uint64_t>(axes).data(),
                          .rank = static_cast<uint8_t>(header.shape.size()),
                          .dtype = *dtype,
                          .encoding = {.big_endian = type.starts_with('>') && width_of(*dtype) > 1},
                          .is_strided = is_strided});
  return size - header.size - *bytes;
}

void read_npy(WeightFile& file, Findings& findings, Reserve& /*reserve*/) {
  const Source& source = *file.source;
  const std::string_view name = after_last('/', source.path());
  uint64_t left_over = 0;
  try {
    left_over =
        add_array(file, unescaped(npy_stem(name).value_or(name)), {&source, 0}, source.size());
  } catch (const Damage& phrase) {
    fail_damaged("{} {}", source.path(), phrase.what());
  } catch (const Unsupported& phrase) {
    fail_unsupported("{} {}", source.path(), phrase.what());
  }
  report_trailing_bytes(source, source.size() - left_over, "the array", findings);
}

ZipArchive open_npz(const Source& source, Findings& findings) {
  return {source, findings, [](std::string_view, uint64_t) { return std::optional<uint64_t>(); }};
}

std::vector<Checksum> list_npz_checksums(const Source& source) {
  std::vector<Finding> reported_at_loading;
  Findings findings(reported_at_loading, true);
  return checksums_of(open_npz(source, findings), source);
}

void read_npz(WeightFile& file, Findings& findings, Reserve& /*reserve*/) {
  const std::string& path = file.source->path();
  const ZipArchive archive = open_npz(*file.source, findings);
  check_tensor_count(path, archive.members().size());
  for (const ZipMember& member : archive.members()) {
    if (member.name.ends_with('/')) continue;
    const std::optional<std::string_view> name = npy_stem(member.name);
    try {
      if (!name) {
        archive.data_offset(member);  // A flipped bit in an array's name shows in its other header.
        findings.note_unused("{}: the member {} is left out, as it is no .npy file", path,
                             quote(member.name));
        continue;
      }
      if (add_array(file, *name, open_member(archive, member, file), member.size) > 0)
        findings.omit("{}: ignoring what follows the array in {}", path, quote(member.name));
    } catch (const Damage& phrase) {
      findings.damage("{}: the member {} {}", path, quote(member.name), phrase.what());
    } catch (const Unsupported& phrase) {
      findings.omit_tensor(std::string(*name), "{}: {} is left out, as it {}", path, quote(*name),
                           phrase.what());
    }
  }
  reject_repeated_names(file, findings);
  file.list_checksums = list_npz_checksums;
}

using enum Dtype;

// The 4- and 6-bit types of ml_dtypes are missing, since they take a byte each and ours are packed.
// clang-format off
constexpr auto codes = std::to_array<std::pair<std::string_view, Dtype>>({
    {"b1", boolean}, {"c8", c64}, {"c16", c128},
    {"i1", i8}, {"i2", i16}, {"i4", i32}, {"i8", i64},
    {"u1", u8}, {"u2", u16}, {"u4", u32}, {"u8", u64},
    {"f2", f16}, {"f4", f32}, {"f8", f64},
    {"ml_dtypes.bfloat16", bf16},
    {"V2", bf16},  // MLX and JAX write bfloat16 as V2 in a .npy file, and read V2 as bfloat16.
    {"ml_dtypes.float8_e4m3fn", f8_e4m3}, {"ml_dtypes.float8_e4m3fnuz", f8_e4m3fnuz},
    {"ml_dtypes.float8_e5m2", f8_e5m2}, {"ml_dtypes.float8_e5m2fnuz", f8_e5m2fnuz},
    {"ml_dtypes.float8_e8m0fnu", f8_e8m0},
});
// clang-format on

}  // namespace

std::optional<std::string_view> npy_stem(std::string_view name) {
  const size_t dot = name.rfind('.');
  if (dot == name.npos || lower_case(name.substr(dot)) != ".npy") return std::nullopt;
  return name.substr(0, dot);
}

// A zip's first header ends with the name of its member, whose length is at byte 26.
Reader recognise_numpy(std::string_view start) {
  if (start.starts_with(npy_magic)) return read_npy;
  constexpr size_t name_offset = 30;
  if (!start.starts_with("PK\3\4") || start.size() < name_offset) return nullptr;
  return npy_stem(start.substr(name_offset, load<uint16_t>(&start[26]))) ? read_npz : nullptr;
}

std::optional<Dtype> dtype_of_numpy(std::string_view code) {
  const auto found = std::ranges::find(codes, code, [](const auto& row) { return row.first; });
  return found == codes.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace stfs
