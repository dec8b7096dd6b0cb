#include "format/zip/members.h"

#include "base/text.h"
#include "io/inflated.h"

namespace stfs {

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
