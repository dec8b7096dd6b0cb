// The records of a zip archive, as APPNOTE.TXT lays them out, for its reader and its writer.
#pragma once

#include <cstdint>

namespace stfs::zip {

inline constexpr uint16_t stored = 0;
inline constexpr uint16_t deflated = 8;
inline constexpr uint16_t encrypted_flag = 1;
inline constexpr uint16_t descriptor_flag = 8;  // The CRC and the sizes follow the data.
inline constexpr uint16_t zip64_version = 45;
inline constexpr uint16_t zip64_field = 1;
inline constexpr uint32_t see_zip64 = UINT32_MAX;

#pragma pack(push, 1)

// What a member's two headers share. The defaults are those of a zip64 member from 1980.
struct Description {
  uint16_t version_needed = zip64_version;
  uint16_t flags = 0;
  uint16_t method = stored;
  uint16_t time = 0;
  uint16_t date = 1 << 5 | 1;
  uint32_t crc = 0;
  uint32_t stored_size = see_zip64;
  uint32_t size = see_zip64;
  uint16_t name_length = 0;
  uint16_t extra_length = 0;
};

struct LocalHeader {
  static constexpr uint32_t magic = 0x04034B50;
  uint32_t signature = magic;
  Description member;
};

struct ExtraField {
  uint16_t id = 0;
  uint16_t length = 0;
};

template <class Size>
struct Descriptor {
  static constexpr uint32_t magic = 0x08074B50;
  uint32_t signature = magic;
  uint32_t crc = 0;
  Size stored_size = 0;
  Size size = 0;
};

struct DirectoryEntry {
  static constexpr uint32_t magic = 0x02014B50;
  uint32_t signature = magic;
  uint16_t version_made_by = zip64_version;
  Description member;
  uint16_t comment_length = 0;
  uint16_t disk = 0;
  uint16_t internal_attributes = 0;
  uint32_t external_attributes = 0;
  uint32_t header_offset = see_zip64;
};

struct End64 {
  static constexpr uint32_t magic = 0x06064B50;
  uint32_t signature = magic;
  uint64_t length_of_rest = 44;
  uint16_t version_made_by = zip64_version;
  uint16_t version_needed = zip64_version;
  uint32_t disk = 0;
  uint32_t directory_disk = 0;
  uint64_t members_on_disk = 0;
  uint64_t members = 0;
  uint64_t directory_size = 0;
  uint64_t directory_offset = 0;
};

struct End64Locator {
  static constexpr uint32_t magic = 0x07064B50;
  uint32_t signature = magic;
  uint32_t disk = 0;
  uint64_t offset = 0;
  uint32_t disks = 1;
};

struct End {
  static constexpr uint32_t magic = 0x06054B50;
  uint32_t signature = magic;
  uint16_t disk = 0;
  uint16_t directory_disk = 0;
  uint16_t members_on_disk = UINT16_MAX;
  uint16_t members = UINT16_MAX;
  uint32_t directory_size = see_zip64;
  uint32_t directory_offset = see_zip64;
  uint16_t comment_length = 0;
};

#pragma pack(pop)

}  // namespace stfs::zip
