// A tar archive. The members `storages` and `tensors` are lists of records, each a small pickle
// and some binary; `pickle` refers to both kinds by key.
#include <map>

#include "base/checked.h"
#include "base/error.h"
#include "base/limits.h"
#include "base/text.h"
#include "format/pytorch/reader.h"
#include "format/pytorch/saved_object.h"
#include "format/tar/reader.h"

namespace stfs {
namespace {

using pickle::Value;

class TarReader {
 public:
  TarReader(WeightFile& file, Findings& findings, Reserve& reserve)
      : file_(file),
        findings_(findings),
        source_(*file.source),
        unpickler_(source_, source_.size(), reserve) {}

  void read() {
    for_each_tar_member(source_, [&](const TarMember& member) { return note(member); });
    Cursor pickled = open("pickle");
    Cursor tensors = open("tensors");
    Cursor storages = open("storages");
    check_header_size(source_.path(), "pickle", pickled.remaining());
    check_header_size(source_.path(), "list of tensors", tensors.remaining());
    const Value saved = unpickler_.load(pickled);
    read_tensors(tensors);
    try {
      read_storages(storages);
    } catch (const Damage& error) {
      // Torch writes the storages last, so a cut file keeps the first ones.
      findings_.damage("{}", error.what());
    }
    read_saved_object(
        saved, unpickler_, [&](Value id) { return find(id); }, file_, findings_);
  }

 private:
  struct Range {
    uint64_t begin;
    uint64_t end;
  };

  struct TensorRecord {
    Value storage;
    TorchTensor claimed;
  };

  // Returns whether there is more to find.
  bool note(const TarMember& member) {
    const std::string_view name = member.name.substr(member.name.starts_with("./") ? 2 : 0);
    if (!is_one_of(name, {"pickle", "tensors", "storages"})) return true;
    if (!fits_inside(member.offset, member.size, source_.size())) {
      findings_.damage(
          "{} is cut short: its member {} ends at byte {}, but the file has {}; "
          "download or copy it again",
          source_.path(), quote(name), member.offset + member.size, source_.size());
    }
    members_[std::string(name)] = {member.offset,
                                   std::min(member.offset + member.size, source_.size())};
    return members_.size() < 3;
  }

  Cursor open(const std::string& name) const {
    const auto found = members_.find(name);
    if (found != members_.end()) return {source_, found->second.begin, found->second.end};
    fail_damaged(
        "{} is a tar archive that is cut short, or is not a PyTorch checkpoint: it has no member "
        "{}; if the model is inside it, unpack it first",
        source_.path(), quote(name));
  }

  void read_tensors(Cursor& input) {
    for (uint64_t left = load_count(input); left > 0; --left) {
      const Value header = unpickler_.load(input);  // (key, storage key, type)
      const auto rank = static_cast<uint32_t>(input.take<uint64_t>());
      TorchTensor claimed;
      claimed.shape = take_axes(input, rank);
      claimed.strides = take_axes(input, rank);
      claimed.first = input.take<uint64_t>();
      in_record([&] { tensors_[storage_key(header[0])] = {header[1], std::move(claimed)}; });
    }
  }

  // As `parse_axes` does, it cuts a list that is too long.
  static Shape take_axes(Cursor& input, uint64_t rank) {
    Shape axes(std::min<uint64_t>(rank, max_rank + 1));
    for (uint64_t& number : axes) number = input.take<uint64_t>();
    input.skip((rank - axes.size()) * sizeof(uint64_t));
    return axes;
  }

  void read_storages(Cursor& input) {
    for (uint64_t left = load_count(input); left > 0; --left) {
      const Value header = unpickler_.load(input);  // (key, device, type)
      const auto count = input.take<uint64_t>();
      TorchStorage storage{&source_, input.position()};
      in_record([&] {
        storage.dtype = &dtype_of_storage_class(header[2]);
        storage.size = checked_multiply(count, storage.dtype->width).value_or(max_size);
      });
      input.skip(storage.size);
      in_record([&] { storages_[storage_key(header[0])] = storage; });
    }
    const Value views = unpickler_.load(input);
    for (const Value& view : views.items()) {  // (key, key of the whole, offset, count)
      in_record([&] {
        const TorchStorage part = find_storage(view[1]).part(view[2], view[3]);
        storages_[storage_key(view[0])] = part;
      });
    }
  }

  uint64_t load_count(Cursor& input) {
    if (const std::optional<uint64_t> count = unpickler_.load(input).natural()) return *count;
    fail_damaged("{}: a list of records does not start with their count; download it again",
                 source_.path());
  }

  // Makes a sentence of a phrase about a tensor whose name is not known yet.
  void in_record(FunctionRef<void()> interpret) const {
    try {
      interpret();
    } catch (const Damage& error) {
      fail_damaged("{}: a tensor {}; download or save the file again", source_.path(),
                   error.what());
    }
  }

  TorchTensor find(Value key) const {
    const auto found = tensors_.find(storage_key(key));
    if (found == tensors_.end()) return whole_storage(find_storage(key));
    TorchTensor tensor = found->second.claimed;
    if (found->second.storage.is(pickle::Kind::none))
      fail_unsupported("is empty, and has no storage");
    for (const uint64_t size : tensor.shape) {
      if (size > max_size) fail_damaged("has a negative size in its shape");
    }
    tensor.storage = find_storage(found->second.storage);
    return tensor;
  }

  const TorchStorage& find_storage(Value key) const {
    const auto found = storages_.find(storage_key(key));
    if (found != storages_.end()) return found->second;
    fail_damaged("is in storage {}, which is missing", quote(key.to_string()));
  }

  WeightFile& file_;
  Findings& findings_;
  const Source& source_;
  pickle::Unpickler unpickler_;
  std::map<std::string, Range> members_;
  std::map<std::string, TensorRecord> tensors_;
  std::map<std::string, TorchStorage> storages_;
};

}  // namespace

void read_pytorch_tar(WeightFile& file, Findings& findings, Reserve& reserve) {
  TarReader(file, findings, reserve).read();
}

}  // namespace stfs
