#include "format/zip/reader.h"

#include <algorithm>

#include "base/checked.h"
#include "base/error.h"
#include "base/limits.h"
#include "base/text.h"
#include "format/formats.h"
#include "io/cursor.h"
#include "io/inflated.h"

namespace stfs {
namespace {

// The record at this offset, if it is inside the file and has its signature.
template <class Record>
std::optional<Record> record_at(const Source& source, uint64_t offset) {
  if (!fits_inside(offset, sizeof(Record), source.size())) return std::nullopt;
  const auto record = load<Record>(source.read_string(offset, sizeof(Record)).data());
  return record.signature == Record::magic ? std::optional(record) : std::nullopt;
}

// An archive, as one end record describes it.
struct Directory {
  uint64_t offset;  // From the archive's start.
  uint64_t size;
  uint64_t archive_start;
  uint64_t archive_end;
};

// The directory ends where the end records begin, which tells where the archive starts.
std::optional<Directory> directory_of(const Source& source, const zip::End& end, uint64_t offset) {
  Directory directory{end.directory_offset, end.directory_size, 0,
                      offset + sizeof end + end.comment_length};
  if (const auto locator =
          record_at<zip::End64Locator>(source, offset - sizeof(zip::End64Locator))) {
    // The locator's own offset counts from the archive's start, so the usual place is tried first.
    offset -= sizeof(zip::End64Locator) + sizeof(zip::End64);
    if (!record_at<zip::End64>(source, offset)) offset = locator->offset;
    const auto end64 = record_at<zip::End64>(source, offset);
    if (!end64) return std::nullopt;
    directory.offset = end64->directory_offset;
    directory.size = end64->directory_size;
  }
  if (!fits_inside(directory.offset, directory.size, offset)) return std::nullopt;
  directory.archive_start = offset - directory.offset - directory.size;
  return directory;
}

// Walks back through archives that lie end to end. A cut file may happen to end with an archive
// that was stored inside it. Such an archive follows no end record, and gives nothing.
std::optional<Directory> first_of_joined(const Source& source, Directory last) {
  constexpr size_t most_joined = 100'000;
  for (size_t i = 0; i < most_joined && last.archive_start > 0; ++i) {
    const uint64_t offset = last.archive_start - sizeof(zip::End);
    const auto end = record_at<zip::End>(source, offset);
    const auto earlier = end ? directory_of(source, *end, offset) : std::nullopt;
    if (!earlier || earlier->archive_start > offset) return std::nullopt;
    last = *earlier;
  }
  return last.archive_start == 0 ? std::optional(last) : std::nullopt;
}

// The directory of the archive that starts the file.
std::optional<Directory> find_directory(const Source& source) {
  bool has_walked_back = false;
  // A comment may follow the end record, but seldom does.
  for (const uint64_t reach : {sizeof(zip::End), sizeof(zip::End) + UINT16_MAX}) {
    const uint64_t start = source.size() - std::min(source.size(), reach);
    const std::string tail = source.read_string(start, source.size() - start);
    for (size_t after = tail.size(); after >= sizeof(zip::End); --after) {
      const size_t at = after - sizeof(zip::End);
      const auto end = load<zip::End>(&tail[at]);
      if (end.signature != zip::End::magic) continue;
      const std::optional<Directory> found = directory_of(source, end, start + at);
      if (found && found->archive_start == 0) return found;
      if (!found || std::exchange(has_walked_back, true)) continue;
      if (const auto first = first_of_joined(source, *found)) return first;
    }
  }
  return std::nullopt;
}

// The zip64 field holds, in order, just those numbers that did not fit their header.
void widen(ZipMember& member, std::string_view extra) {
  while (extra.size() >= sizeof(zip::ExtraField)) {
    const auto field = load<zip::ExtraField>(extra.data());
    std::string_view body = extra.substr(sizeof field, field.length);
    extra.remove_prefix(sizeof field + body.size());
    if (field.id != zip::zip64_field) continue;
    for (uint64_t* number : {&member.size, &member.stored_size, &member.header}) {
      if (*number != zip::see_zip64 || body.size() < sizeof *number) continue;
      *number = load<uint64_t>(body.data());
      body.remove_prefix(sizeof *number);
    }
  }
}

// Takes the name and the extra fields, which follow either kind of header.
ZipMember take_member(const zip::Description& described, uint64_t header, Cursor& input,
                      Arena& names) {
  ZipMember member{.name = names.keep(input.take(described.name_length)),
                   .header = header,
                   .stored_size = described.stored_size,
                   .size = described.size,
                   .crc = described.crc,
                   .method = described.method,
                   .flags = described.flags};
  widen(member, input.take(described.extra_length));
  return member;
}

// How far it is to this signature, if it follows closely.
std::optional<uint64_t> distance_to(std::string_view signature, const Source& source,
                                    uint64_t offset) {
  const std::string near = source.read_string(offset, std::min(KiB, source.size() - offset));
  const size_t found = near.find(signature);
  return found == near.npos ? std::nullopt : std::optional(found);
}

}  // namespace

ZipArchive::ZipArchive(const Source& source, Findings& findings, SizeOf size_of) : source_(source) {
  const std::optional<Directory> directory = find_directory(source);
  if (!directory) {
    findings.damage(
        "{} is cut short or damaged: it starts as a zip archive, but its {} bytes do not end with "
        "the directory; download or copy it again",
        source.path(), source.size());
    salvage(size_of);
    index_members(source.size());
    return;
  }
  if (directory->archive_end < source.size()) {
    report_trailing_bytes(source, directory->archive_end, "the end of the archive", findings);
  }
  read_directory(directory->offset, directory->size);
  index_members(directory->offset);
  // Each member's header is needed to find its data, and asking for them in turn would take long.
  for (const ZipMember& member : members_) {
    if (source.is_remote())
      source.prefetch(member.header, sizeof(zip::LocalHeader) + member.name.size());
  }
}

void ZipArchive::read_directory(uint64_t offset, uint64_t size) {
  check_header_size(source_.path(), "zip directory", size);
  Cursor input(source_, offset, offset + size);
  while (input.remaining() > 0) {
    const auto entry = input.take<zip::DirectoryEntry>();
    if (entry.signature != zip::DirectoryEntry::magic) {
      fail_damaged("{}: its zip directory has no entry at byte {}; download or copy it again",
                   source_.path(), input.position() - sizeof entry);
    }
    members_.push_back(take_member(entry.member, entry.header_offset, input, names_));
    input.skip(entry.comment_length);
  }
}

void ZipArchive::salvage(SizeOf size_of) {
  uint64_t offset = 0;
  while (const auto header = record_at<zip::LocalHeader>(source_, offset)) {
    Cursor input(source_, offset + sizeof *header, source_.size());
    if (input.remaining() < 0U + header->member.name_length + header->member.extra_length) return;
    ZipMember member = take_member(header->member, offset, input, names_);
    if ((member.flags & zip::descriptor_flag) != 0 && member.stored_size == 0) {
      if (member.method != zip::stored) return;
      std::optional<uint64_t> size = size_of(member.name, input.position());
      if (!size) size = distance_to("PK\7\10", source_, input.position());
      if (!size) return;
      member.size = member.stored_size = *size;
    }
    if (member.stored_size > input.remaining()) return;
    members_.push_back(member);

    const uint64_t end = input.position() + member.stored_size;
    const std::optional<uint64_t> gap = distance_to("PK\3\4", source_, end);
    if (!gap || *gap > sizeof(zip::Descriptor<uint64_t>)) return;
    offset = end + *gap;
  }
}

void ZipArchive::index_members(uint64_t end) {
  std::stable_sort(members_.begin(), members_.end(),
                   [](const ZipMember& a, const ZipMember& b) { return a.header < b.header; });
  by_name_ = HashIndex(members_.size());
  for (uint32_t i = 0; i < members_.size(); ++i) {
    ZipMember& member = members_[i];
    member.limit = i + 1 < members_.size() ? std::min(members_[i + 1].header, end) : end;
    const auto same_name = [&](uint32_t other) { return members_[other].name == member.name; };
    if (by_name_.insert(random_hash(member.name), i, same_name)) {
      fail_damaged("{}: the archive holds {} more than once; save it again", source_.path(),
                   quote(member.name));
    }
  }
}

const ZipMember* ZipArchive::find(std::string_view name) const {
  const auto found =
      by_name_.find(random_hash(name), [&](uint32_t i) { return members_[i].name == name; });
  return found ? &members_[*found] : nullptr;
}

uint64_t ZipArchive::data_offset(const ZipMember& member) const {
  if ((member.flags & zip::encrypted_flag) != 0) fail_damaged("is encrypted");
  if (member.method != zip::stored && !member.is_deflated()) {
    fail_damaged("is compressed by method {}, where none or deflate was expected", member.method);
  }
  if (member.is_deflated() ? member.size / Inflated::best_ratio > member.stored_size
                           : member.size != member.stored_size) {
    fail_damaged("claims {} bytes, which the {} that are stored cannot give", member.size,
                 member.stored_size);
  }

  const size_t known_length = sizeof(zip::LocalHeader) + member.name.size();
  if (!fits_inside(member.header, known_length, member.limit)) {
    fail_damaged("overlaps another part of the archive, or lies outside it");
  }
  const std::string bytes = source_.read_string(member.header, known_length);
  const auto header = load<zip::LocalHeader>(bytes.data());
  if (header.signature != zip::LocalHeader::magic ||
      header.member.name_length != member.name.size() || !bytes.ends_with(member.name)) {
    fail_damaged("has no header at byte {}, where the directory puts it", member.header);
  }
  const uint64_t offset = member.header + known_length + header.member.extra_length;
  if (!fits_inside(offset, member.stored_size, member.limit)) {
    fail_damaged("has {} bytes from byte {}, and so overlaps what starts at byte {}",
                 member.stored_size, offset, member.limit);
  }
  return offset;
}

MemberData open_member(const ZipArchive& archive, const ZipMember& member, WeightFile& file) {
  const uint64_t offset = archive.data_offset(member);
  if (!member.is_deflated()) return {file.source.get(), offset};
  file.decoded.push_back(std::make_unique<Inflated>(
      *file.source, DeflateStream{offset, member.stored_size, member.size, member.crc}));
  return {file.decoded.back().get(), 0};
}

std::vector<Checksum> checksums_of(const ZipArchive& archive, const Source& source) {
  std::vector<Checksum> checksums;
  for (const ZipMember& member : archive.members()) {
    if (member.crc == 0) continue;
    Checksum checksum{"the member " + quote(member.name), member.crc, &source, 0, member.size};
    try {
      checksum.offset = archive.data_offset(member);
    } catch (const Damage&) {
      continue;  // If a tensor needs this member, loading has reported it.
    }
    if (member.is_deflated()) {
      const DeflateStream stream{std::exchange(checksum.offset, 0), member.stored_size,
                                 member.size};
      checksum.decoded = std::make_unique<Inflated>(source, stream);
      checksum.storage = checksum.decoded.get();
    }
    checksums.push_back(std::move(checksum));
  }
  return checksums;
}

std::vector<Checksum> checksums_of_archive(const Source& source) {
  std::vector<Finding> unused;
  Findings findings(unused, false);
  const auto size_is_unknown = [](std::string_view, uint64_t) { return std::optional<uint64_t>(); };
  return checksums_of(ZipArchive(source, findings, size_is_unknown), source);
}

}  // namespace stfs
