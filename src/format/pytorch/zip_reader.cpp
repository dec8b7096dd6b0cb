// A zip archive with data.pkl, data/KEY for each storage, and perhaps byteorder, under one root.
#include <libdeflate.h>

#include <algorithm>
#include <map>

#include "base/error.h"
#include "base/limits.h"
#include "base/text.h"
#include "format/pytorch/reader.h"
#include "format/pytorch/saved_object.h"
#include "format/zip/reader.h"

namespace stfs {
namespace {

using pickle::Value;

constexpr std::string_view pickle_name = "data.pkl";
constexpr std::string_view data_folder = "data/";

// What comes before data.pkl in this name, if it is such a member.
std::optional<std::string_view> root_of(std::string_view name) {
  const size_t base = name.rfind('/') + 1;
  return name.substr(base) == pickle_name ? std::optional(name.substr(0, base)) : std::nullopt;
}

// The sizes that a cut archive lacks. Torch writes the pickle first, and that gives the others.
class LostSizes {
 public:
  LostSizes(const Source& source, Reserve& reserve) : source_(source), reserve_(reserve) {}

  std::optional<uint64_t> size_of(std::string_view name, uint64_t offset) {
    if (const std::optional<std::string_view> root = root_of(name); root && !saw_pickle_) {
      return measure_pickle(*root, offset);
    }
    const auto found = sizes_.find(name);
    return found == sizes_.end() ? std::nullopt : std::optional(found->second);
  }

 private:
  uint64_t measure_pickle(std::string_view root, uint64_t offset) {
    saw_pickle_ = true;
    pickle::Unpickler unpickler(source_, source_.size(), reserve_);
    Cursor input(source_, offset, source_.size());
    unpickler.load(input);
    for (const Value& id : unpickler.persistent_ids()) {
      try {
        const StorageId storage = parse_storage_id(id);
        unpickler.budget().spend(root.size());
        uint64_t& size = sizes_[fmt::format("{}{}{}", root, data_folder, storage.key)];
        size = std::max(size, storage.size);
      } catch (const Damage&) {
        // The damage is reported with the storage's tensor.
        unpickler.budget().spend(KiB);
      }
    }
    return input.position() - offset;
  }

  const Source& source_;
  Reserve& reserve_;
  bool saw_pickle_ = false;
  std::map<std::string, uint64_t, std::less<>> sizes_;
};

ZipArchive open_archive(const Source& source, Findings& findings, Reserve& reserve) {
  LostSizes lost(source, reserve);
  return {source, findings,
          [&](std::string_view name, uint64_t offset) { return lost.size_of(name, offset); }};
}

std::vector<Checksum> list_checksums(const Source& source) {
  std::vector<Finding> reported_at_loading;
  Findings findings(reported_at_loading, true);
  Reserve reserve;
  return checksums_of(open_archive(source, findings, reserve), source);
}

class ZipReader {
 public:
  ZipReader(WeightFile& file, Findings& findings, Reserve& reserve)
      : file_(file),
        findings_(findings),
        archive_(open_archive(*file.source, findings, reserve)),
        root_(find_root()),
        pickled_(*archive_.find(std::string(root_).append(pickle_name))),
        unpickler_(*file.source, pickled_.stored_size, reserve) {}

  void read(FunctionRef<void(Value saved, pickle::Unpickler&, PersistentLoad)> use) {
    if (member("constants.pkl") != nullptr) {
      throw ForeignFile(path(), "a TorchScript archive, which is a program and not a checkpoint",
                        "use the checkpoint that it was made from, or load it with the version of "
                        "torch that wrote it, and save its state_dict() with torch.save");
    }
    big_endian_ = is_big_endian();

    check_header_size(path(), "pickle", pickled_.size);
    Cursor input = cursor_over(pickled_);
    const Value saved = unpickler_.load(input);
    check_crc(pickled_);
    file_.list_checksums = list_checksums;
    use(saved, unpickler_, [&](Value id) { return whole_storage(find_storage(id)); });
  }

 private:
  std::string_view find_root() const {
    std::vector<std::string_view> roots;
    for (const ZipMember& candidate : archive_.members()) {
      if (const auto root = root_of(candidate.name)) roots.push_back(*root);
    }
    if (roots.size() == 1) return roots[0];
    if (!roots.empty()) {
      fail_damaged("{} holds several checkpoints, such as {} and {}; zip each one by itself",
                   path(), quote(roots[0]), quote(roots[1]));
    }
    if (findings_.saw_damage()) {
      fail_damaged("{} is cut short, and its data.pkl is lost; download or copy it again", path());
    }
    const std::vector<ZipMember>& members = archive_.members();
    throw ForeignFile(path(), "a zip archive, but not a PyTorch checkpoint: it has no data.pkl",
                      "if the model is inside it, unzip it first",
                      members.empty() ? "" : ", and starts with " + quote(members[0].name));
  }

  bool is_big_endian() {
    const ZipMember* record = member("byteorder");
    if (record == nullptr) return false;
    Cursor input = cursor_over(*record);
    const std::string_view order = input.take(std::min<uint64_t>(input.remaining(), 32));
    if (order == "little" || order == "big") return order == "big";
    fail_damaged("{}: its byteorder should be 'little' or 'big', not {}; save it again", path(),
                 quote(order));
  }

  // Only a warning, since torch checks no CRC and people patch pickles in place. A deflated member
  // has been checked already.
  void check_crc(const ZipMember& pickled) {
    if (pickled.crc == 0 || pickled.is_deflated()) return;
    uint32_t crc = 0;
    for (Cursor input = cursor_over(pickled); input.remaining() > 0;) {
      const std::string_view piece = input.take(std::min(input.remaining(), 256 * KiB));
      crc = libdeflate_crc32(crc, piece.data(), piece.size());
    }
    if (crc == pickled.crc) return;
    findings_.warn(
        "{}: data.pkl has a wrong CRC, so it was edited or damaged; names and shapes "
        "may be wrong",
        path());
  }

  TorchStorage find_storage(Value persistent_id) {
    const StorageId id = parse_storage_id(persistent_id);
    const std::string name = std::string(data_folder) + id.key;
    const ZipMember* data = member(name);
    if (data == nullptr) fail_damaged("is in the member {}, which is missing", quote(name));
    MemberData location;
    try {
      location = locate(*data);
    } catch (const Damage& error) {
      fail_damaged("is in the member {}, which {}", quote(name), error.what());
    }
    TorchStorage storage = id.found_at(*location.storage, location.offset, data->size);
    storage.big_endian = big_endian_;
    return storage;
  }

  Cursor cursor_over(const ZipMember& record) {
    try {
      const MemberData location = locate(record);
      return {*location.storage, location.offset, location.offset + record.size};
    } catch (const Damage& error) {
      fail_damaged("{}: the member {} {}; download it again, or zip it with deflate", path(),
                   quote(record.name), error.what());
    }
  }

  MemberData locate(const ZipMember& record) {
    MemberData& location = locations_[&record - archive_.members().data()];
    if (location.storage == nullptr) location = open_member(archive_, record, file_);
    return location;
  }

  const ZipMember* member(std::string_view name) {
    unpickler_.budget().spend(root_.size());
    return archive_.find(std::string(root_).append(name));
  }

  const std::string& path() const { return file_.source->path(); }

  WeightFile& file_;
  Findings& findings_;
  const ZipArchive archive_;
  std::vector<MemberData> locations_{archive_.members().size()};
  const std::string_view root_;
  const ZipMember& pickled_;
  pickle::Unpickler unpickler_;
  bool big_endian_ = false;
};

}  // namespace

void read_pytorch_zip(WeightFile& file, Findings& findings, Reserve& reserve) {
  ZipReader(file, findings, reserve)
      .read([&](Value saved, pickle::Unpickler& unpickler, PersistentLoad load) {
        read_saved_object(saved, unpickler, load, file, findings);
      });
}

void visit_pytorch_zip(WeightFile& file, Findings& findings, Reserve& reserve,
                       FunctionRef<void(Value, Rebuilder&)> visit) {
  ZipReader(file, findings, reserve)
      .read([&](Value saved, pickle::Unpickler& unpickler, PersistentLoad load) {
        Rebuilder rebuilder(file, unpickler, load);
        visit(saved, rebuilder);
      });
}

}  // namespace stfs
