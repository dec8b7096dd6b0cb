#include "format/tar/reader.h"

#include <optional>

#include "base/checked.h"
#include "base/error.h"
#include "base/text.h"

namespace stfs {
namespace {

constexpr uint64_t block_size = 512;
constexpr uint64_t longest_extension = 64 * KiB;

struct Field {
  size_t offset;
  size_t length;
};
constexpr Field name_field{0, 100};
constexpr Field size_field{124, 12};
constexpr Field checksum_field{148, 8};
constexpr size_t type_offset = 156;

std::string_view until_zero(std::string_view text) {
  return text.substr(0, text.find('\0'));
}

// Octal, or big-endian binary after a marker, as GNU writes sizes of 8 GiB and more.
std::optional<uint64_t> number_in(std::string_view header, Field field) {
  const std::string_view text = header.substr(field.offset, field.length);
  if (text[0] == '\x80') return parse_size(to_hex(text.substr(1)), 16);
  return parse_size(trim(until_zero(text)), 8);
}

bool has_right_checksum(std::string header) {
  const std::optional<uint64_t> claimed = number_in(header, checksum_field);
  header.replace(checksum_field.offset, checksum_field.length, checksum_field.length, ' ');
  uint64_t sum = 0;
  for (const unsigned char byte : header) sum += byte;
  return claimed == sum;
}

// What extension records say about the member that follows them.
struct Overrides {
  std::optional<std::string> name;
  std::optional<uint64_t> size;

  // Records are "LENGTH KEY=VALUE\n". Returns false if they are malformed.
  bool read_pax(std::string_view records) {
    while (!records.empty()) {
      const size_t space = records.find(' ');
      const std::optional<uint64_t> length = parse_size(records.substr(0, space));
      if (space == records.npos || !length || *length < space + 2 || *length > records.size()) {
        return false;
      }
      const std::string_view record = records.substr(space + 1, *length - space - 2);
      records.remove_prefix(*length);
      if (record.starts_with("path=")) name = record.substr(5);
      if (!record.starts_with("size=")) continue;
      size = parse_size(record.substr(5));
      if (!size) return false;
    }
    return true;
  }
};

}  // namespace

void for_each_tar_member(const Source& source, FunctionRef<bool(const TarMember&)> visit) {
  Overrides overrides;
  for (uint64_t offset = 0; fits_inside(offset, block_size, source.size());) {
    const std::string header = source.read_string(offset, block_size);
    if (header.find_first_not_of('\0') == header.npos) return;
    const auto require = [&](bool holds, std::string_view part) {
      if (holds) return;
      fail_damaged("{}: the tar header at byte {} has a wrong {}; download or copy it again",
                   source.path(), offset, part);
    };
    require(has_right_checksum(header), "checksum");
    const std::optional<uint64_t> own_size = number_in(header, size_field);
    require(own_size.has_value(), "size");

    const uint64_t data = offset + block_size;
    const char type = header[type_offset];
    uint64_t size = *own_size;
    if (type == 'x' || type == 'L') {
      require(size <= longest_extension, "size");
      if (!fits_inside(data, size, source.size())) return;
      const std::string extension = source.read_string(data, size);
      if (type == 'L') overrides.name = until_zero(extension);
      if (type == 'x') require(overrides.read_pax(extension), "PAX record");
    } else {
      size = overrides.size.value_or(size);
      const std::string name =
          overrides.name.value_or(std::string(until_zero(header.substr(0, name_field.length))));
      if ((type == '0' || type == '\0') && !visit({name, data, size})) return;
      overrides = {};
    }
    if (size > source.size()) return;
    offset = data + round_up(size, block_size);
  }
}

}  // namespace stfs
