// The members of a zip archive, zip64 included, for the formats that are zips. A ZipArchive reads
// only the directory and the headers; the functions below it give a member's data and checksum.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/arena.h"
#include "base/function_ref.h"
#include "base/hash_index.h"
#include "format/findings.h"
#include "format/weight_file.h"
#include "format/zip/records.h"
#include "io/source.h"

namespace stfs {

struct ZipMember {
  std::string_view name;
  uint64_t header = 0;  // Where its local header is,
  uint64_t limit = 0;   // and where the next thing in the archive starts.
  uint64_t stored_size = 0;
  uint64_t size = 0;
  uint32_t crc = 0;
  uint16_t method = 0;
  uint16_t flags = 0;

  bool is_deflated() const { return method == zip::deflated; }
};

class ZipArchive {
 public:
  // Gives the size of the stored member whose data starts at this offset, if it is known.
  using SizeOf = FunctionRef<std::optional<uint64_t>(std::string_view name, uint64_t offset)>;

  // A lost directory is damage. With `partial`, the members are then found from the front, where
  // headers may lack sizes: `size_of` saves searching through the data for its end.
  ZipArchive(const Source& source, Findings& findings, SizeOf size_of);

  const std::vector<ZipMember>& members() const { return members_; }
  const ZipMember* find(std::string_view name) const;

  // Where the data starts, once the member is proven to be stored or deflated, and whole.
  // Otherwise it throws Damage and a phrase such as "is encrypted".
  uint64_t data_offset(const ZipMember& member) const;

 private:
  void read_directory(uint64_t offset, uint64_t size);
  void salvage(SizeOf size_of);
  void index_members(uint64_t end);

  const Source& source_;
  Arena names_;
  std::vector<ZipMember> members_;  // In the order of the file.
  HashIndex by_name_;
};

// Where a member's uncompressed data starts.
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
