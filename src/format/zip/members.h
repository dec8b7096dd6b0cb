// The data of a zip's members, for the formats that are zips.
#pragma once

#include "format/weight_file.h"
#include "format/zip/reader.h"

namespace stfs {

struct MemberData {
  const Storage* storage = nullptr;
  uint64_t offset = 0;
};

// A deflated member gets a storage of its own, which `file` keeps. Fails as `data_offset` does.
MemberData open_member(const ZipArchive& archive, const ZipMember& member, WeightFile& file);

std::vector<Checksum> checksums_of(const ZipArchive& archive, const Source& source);

// For a zip that has not been read as weights. A lost directory is Damage.
std::vector<Checksum> checksums_of_archive(const Source& source);

}  // namespace stfs
