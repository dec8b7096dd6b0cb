#include "format/npy/npy.h"

#include "base/file_names.h"
#include "base/limits.h"
#include "base/text.h"
#include "format/npy/header.h"
#include "format/weight_file.h"
#include "format/zip/reader.h"

namespace stfs {
namespace {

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
  const std::string_view name =
      std::string_view(source.path()).substr(source.path().rfind('/') + 1);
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

}  // namespace stfs
