#include "format/zip/writer.h"

#include <libdeflate.h>

#include <mutex>

#include "base/checked.h"
#include "content/joined.h"
#include "format/zip/records.h"

namespace stfs {
namespace {

constexpr uint64_t alignment = 64;
constexpr uint16_t padding_field = 'F' | 'B' << 8;  // The id that torch uses.

// The CRC of as much of each member as has been read in order, by anyone.
class RunningCrcs {
 public:
  struct Progress {
    uint64_t done = 0;
    uint32_t crc = 0;
  };

  explicit RunningCrcs(size_t count) : progress_(count) {}

  Progress of(size_t member) const {
    const std::lock_guard lock(mutex_);
    return progress_[member];
  }

  // Uses these bytes of a member if they continue what has been summed.
  void offer(size_t member, uint64_t offset, Bytes bytes) {
    const Progress before = of(member);
    const uint64_t end = offset + bytes.size();
    if (before.done < offset || before.done >= end) return;
    const Bytes fresh = bytes.last(end - before.done);
    const uint32_t crc = libdeflate_crc32(before.crc, fresh.data(), fresh.size());
    const std::lock_guard lock(mutex_);
    if (progress_[member].done < end) progress_[member] = {end, crc};
  }

 private:
  mutable std::mutex mutex_;
  std::vector<Progress> progress_;
};

std::string zip64_field(std::initializer_list<uint64_t> numbers) {
  std::string field;
  append_bytes(field, zip::ExtraField{zip::zip64_field,
                                      static_cast<uint16_t>(numbers.size() * sizeof(uint64_t))});
  for (const uint64_t number : numbers) append_bytes(field, number);
  return field;
}

zip::Description describe(std::string_view name, std::string_view extra, uint32_t crc) {
  return {.flags = zip::descriptor_flag,
          .crc = crc,
          .name_length = static_cast<uint16_t>(name.size()),
          .extra_length = static_cast<uint16_t>(extra.size())};
}

// zip lets a header leave out the sizes, but ours has them, so that a cut copy can be salvaged.
std::string local_header(const std::string& name, uint64_t size, uint64_t offset) {
  std::string extra = zip64_field({size, size});
  const uint64_t unpadded =
      offset + sizeof(zip::LocalHeader) + name.size() + extra.size() + sizeof(zip::ExtraField);
  const auto padding = static_cast<uint16_t>(round_up(unpadded, alignment) - unpadded);
  append_bytes(extra, zip::ExtraField{padding_field, padding});
  extra.append(padding, '\0');
  std::string header;
  append_bytes(header, zip::LocalHeader{.member = describe(name, extra, 0)});
  return header + name + extra;
}

std::string descriptor(uint64_t size, uint32_t crc) {
  std::string record;
  append_bytes(record, zip::Descriptor<uint64_t>{.crc = crc, .stored_size = size, .size = size});
  return record;
}

std::string directory_entry(const std::string& name, uint64_t size, uint64_t offset, uint32_t crc) {
  const std::string extra = zip64_field({size, size, offset});
  std::string entry;
  append_bytes(entry, zip::DirectoryEntry{.member = describe(name, extra, crc)});
  return entry + name + extra;
}

std::string end_records(uint64_t members, uint64_t directory_offset, uint64_t offset) {
  std::string records;
  append_bytes(records, zip::End64{.members_on_disk = members,
                                   .members = members,
                                   .directory_size = offset - directory_offset,
                                   .directory_offset = directory_offset});
  append_bytes(records, zip::End64Locator{.offset = offset});
  append_bytes(records, zip::End{});
  return records;
}

// Its pieces are a header, data and a descriptor for each member, an entry for each, and the end.
class ZipFile final : public Content {
 public:
  explicit ZipFile(ZipMembers members)
      : members_(std::move(members)), offsets_(lay_out()), crcs_(members_.count) {}

  uint64_t size() const override { return offsets_.total(); }

  Cost cost() const override { return Cost::whole_pass; }

  void read(uint64_t offset, MutableBytes out) const override {
    offsets_.for_each_piece(offset, out, [&](size_t piece, uint64_t skipped, MutableBytes part) {
      const Role role = role_of(piece);
      if (role.part == Part::data) {
        members_.content(role.member)->read(skipped, part);
        crcs_.offer(role.member, skipped, part);
      } else {
        copy_piece(record(role), skipped, part);
      }
    });
  }

 private:
  enum class Part { header, data, descriptor, entry, end };
  static constexpr size_t parts_in_body = 3;

  struct Role {
    Part part;
    size_t member;
  };

  size_t first_entry() const { return parts_in_body * members_.count; }

  Role role_of(size_t piece) const {
    if (piece < first_entry())
      return {static_cast<Part>(piece % parts_in_body), piece / parts_in_body};
    const size_t member = piece - first_entry();
    return {member < members_.count ? Part::entry : Part::end, member};
  }

  Offsets lay_out() const {
    uint64_t position = 0;
    return {first_entry() + members_.count + 1, [&](size_t piece) {
              const uint64_t length = length_of(role_of(piece), position);
              position += length;
              return length;
            }};
  }

  uint64_t length_of(Role role, uint64_t position) const {
    switch (role.part) {
      case Part::header: return local_header(members_.name(role.member), 0, position).size();
      case Part::data: return members_.content(role.member)->size();
      case Part::descriptor: return descriptor(0, 0).size();
      case Part::entry: return directory_entry(members_.name(role.member), 0, 0, 0).size();
      default: return end_records(0, 0, 0).size();
    }
  }

  std::string record(Role role) const {
    const size_t i = role.member;
    if (role.part == Part::end) {
      return end_records(i, offsets_.start(first_entry()), offsets_.start(first_entry() + i));
    }
    const uint64_t offset = offsets_.start(parts_in_body * i);
    const uint64_t size = size_of(i);
    if (role.part == Part::header) return local_header(members_.name(i), size, offset);
    if (role.part == Part::descriptor) return descriptor(size, crc_of(i));
    return directory_entry(members_.name(i), size, offset, crc_of(i));
  }

  uint64_t size_of(size_t member) const {
    const size_t data = parts_in_body * member + 1;
    return offsets_.start(data + 1) - offsets_.start(data);
  }

  // After a cancellation, the next call resumes where this one ended.
  uint32_t crc_of(size_t member) const {
    uint64_t offset = crcs_.of(member).done;
    if (offset < size_of(member)) {
      scan(*members_.content(member), offset, size_of(member) - offset, [&](Bytes piece) {
        crcs_.offer(member, offset, piece);
        offset += piece.size();
      });
    }
    return crcs_.of(member).crc;
  }

  ZipMembers members_;
  Offsets offsets_;
  mutable RunningCrcs crcs_;
};

}  // namespace

ContentPtr make_zip(ZipMembers members) {
  return std::make_shared<ZipFile>(std::move(members));
}

}  // namespace stfs
