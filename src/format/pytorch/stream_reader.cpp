// Five pickles (a magic number, a version, system information, the object, the keys of its
// storages), then for each key a count of elements and their bytes, always little-endian.
#include <map>

#include "base/error.h"
#include "base/text.h"
#include "format/pytorch/reader.h"
#include "format/pytorch/saved_object.h"

namespace stfs {
namespace {

using pickle::Value;

constexpr std::string_view magic_number = "119547037146038801333356";
constexpr uint64_t format_version = 1001;

class StreamReader {
 public:
  StreamReader(WeightFile& file, Findings& findings, Reserve& reserve)
      : file_(file),
        findings_(findings),
        source_(*file.source),
        unpickler_(source_, source_.size(), reserve) {}

  void read() {
    read_preamble();
    const Value saved = unpickler_.load(input_);
    const Value keys = unpickler_.load(input_);
    try {
      list_storages();
      locate_storages(keys);
    } catch (const Damage& error) {
      findings_.damage("{}: a tensor {}; download or save the file again", source_.path(),
                       error.what());
    }
    read_saved_object(
        saved, unpickler_, [&](Value id) { return whole_storage(find_storage(id)); }, file_,
        findings_);
  }

 private:
  struct Record {
    uint64_t size;
    size_t width;
    std::optional<uint64_t> offset;
  };

  void read_preamble() {
    const Value magic = unpickler_.load(input_);
    if (!magic.is(pickle::Kind::long_integer) || magic.to_string() != magic_number) {
      throw ForeignFile(
          source_.path(),
          "a Python pickle, but not a PyTorch checkpoint: it lacks torch's magic number",
          "save its tensors with torch.save");
    }
    if (const Value version = unpickler_.load(input_); version.natural() != format_version) {
      fail_damaged("{}: its format version should be {}, not {}; download or save it again",
                   source_.path(), format_version, quote(version.to_string()));
    }
    unpickler_.load(input_);
  }

  // Only the pickle says how wide a storage's elements are, and so where the next one starts.
  void list_storages() {
    for (const Value& id : unpickler_.persistent_ids()) {
      if (id[0].string() != "storage") continue;
      StorageId storage = parse_storage_id(id);
      Record& record = records_[std::move(storage.key)];
      if (record.size == 0) record = {storage.size, storage.dtype->width};
    }
  }

  // Stops where the file is cut, which is then reported with the name of a tensor.
  void locate_storages(Value keys) {
    for (const Value& listed : keys.items()) {
      const std::string key = storage_key(listed);
      const auto found = records_.find(key);
      if (found == records_.end() || found->second.offset) {
        fail_damaged("should be in storage {}, but none is, or it is listed twice", quote(key));
      }
      Record& record = found->second;
      is_cut_ = input_.remaining() < sizeof(uint64_t) + record.size;
      if (is_cut_) return;
      const auto count =
          load<uint64_t>(source_.read_string(input_.position(), sizeof(uint64_t)).data());
      if (count != record.size / record.width) {
        fail_damaged("is in storage {}, which should have {} elements, but has {}", quote(key),
                     record.size / record.width, count);
      }
      record.offset = input_.position() + sizeof count;
      input_.skip(sizeof count + record.size);
    }
    report_trailing_bytes(source_, input_.position(), "the last tensor", findings_);
  }

  TorchStorage find_storage(Value persistent_id) const {
    const StorageId id = parse_storage_id(persistent_id);
    if (const auto found = records_.find(id.key); found != records_.end()) {
      const Record& record = found->second;
      if (record.offset) return id.found_at(source_, *record.offset, record.size);
    }
    fail_damaged(
        "is in storage {}, which is missing{}", quote(id.key),
        is_cut_ ? fmt::format(": the file is cut short, at {} bytes", source_.size()) : "");
  }

  WeightFile& file_;
  Findings& findings_;
  const Source& source_;
  Cursor input_{source_, 0, source_.size()};
  pickle::Unpickler unpickler_;
  std::map<std::string, Record> records_;
  bool is_cut_ = false;
};

}  // namespace

void read_pytorch_stream(WeightFile& file, Findings& findings, Reserve& reserve) {
  StreamReader(file, findings, reserve).read();
}

}  // namespace stfs
