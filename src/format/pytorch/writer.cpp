#include "format/pytorch/writer.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "base/checked.h"
#include "base/limits.h"
#include "base/unicode.h"
#include "content/joined.h"
#include "format/pickle/opcode.h"
#include "format/pytorch/torch_dtype.h"
#include "format/tensor_list.h"
#include "format/zip/writer.h"

namespace stfs {
namespace {

using pickle::Opcode;

// Writes protocol 2. It uses no memo, so each part of a pickle can be made by itself.
class Pickler {
 public:
  const std::string& bytes() const { return bytes_; }

  Pickler& op(Opcode opcode) { return raw(opcode); }
  Pickler& start() { return op(Opcode::proto).raw(uint8_t{2}); }

  Pickler& text(std::string_view text) {
    op(Opcode::binunicode).raw(static_cast<uint32_t>(text.size()));
    bytes_ += text;
    return *this;
  }

  Pickler& global(std::string_view module, std::string_view name) {
    op(Opcode::global);
    bytes_ += fmt::format("{}\n{}\n", module, name);
    return *this;
  }

  Pickler& number(uint64_t number) {
    if (number <= UINT8_MAX) return op(Opcode::binint1).raw(static_cast<uint8_t>(number));
    if (number <= INT32_MAX) return op(Opcode::binint).raw(static_cast<int32_t>(number));
    return op(Opcode::long1).raw(uint8_t{sizeof number}).raw(number);
  }

  Pickler& numbers(const Shape& numbers) {
    op(Opcode::mark);
    for (const uint64_t each : numbers) number(each);
    return op(Opcode::tuple);
  }

 private:
  template <class T>
  Pickler& raw(T value) {
    append_bytes(bytes_, value);
    return *this;
  }

  std::string bytes_;
};

// As torch computes them, taking an empty axis for one of size 1. Nothing if they overflow.
std::optional<Shape> row_major_strides(std::span<const uint64_t> shape) {
  Shape strides(shape.size());
  std::optional<uint64_t> stride = 1;
  for (size_t i = shape.size(); stride && i-- > 0;) {
    strides[i] = *stride;
    stride = checked_multiply(*stride, std::max<uint64_t>(shape[i], 1));
  }
  return stride ? std::optional(strides) : std::nullopt;
}

// The instructions that add one tensor to the dict.
std::string pickled_item(const NamedTensor& named, size_t key) {
  const TorchDtype& dtype = *torch_dtype_for(named.tensor.dtype());
  const bool is_typed = !dtype.storage_class.empty();
  Shape shape = named.tensor.layout.shape();
  if (dtype.dtype == Dtype::f4) shape.back() /= 2;

  Pickler out;
  out.text(named.name)
      .global("torch._utils", is_typed ? "_rebuild_tensor_v2" : "_rebuild_tensor_v3")
      .op(Opcode::mark);
  out.op(Opcode::mark).text("storage");
  is_typed ? out.global("torch", dtype.storage_class)
           : out.global("torch.storage", "UntypedStorage");
  out.text(std::to_string(key))
      .text("cpu")
      .number(named.tensor.size() / (is_typed ? dtype.width : 1));
  out.op(Opcode::tuple).op(Opcode::binpersid);

  out.number(0).numbers(shape).numbers(row_major_strides(shape).value());
  out.op(Opcode::newfalse);  // It requires no gradient, and has no hooks.
  out.global("collections", "OrderedDict").op(Opcode::empty_tuple).op(Opcode::reduce);
  if (!is_typed) out.global("torch", dtype.name);
  return out.op(Opcode::tuple).op(Opcode::reduce).op(Opcode::setitem).bytes();
}

ContentPtr make_pickle(const TensorList& tensors) {
  const auto item = [tensors](size_t i) {
    if (i < tensors.count) return pickled_item(tensors.at(i), i);
    const auto [name, key] = tensors.aliases[i - tensors.count];
    return pickled_item({name, tensors.at(key).tensor}, key);
  };
  ContentPtr pickle = make_joined({
      make_literal(Pickler().start().op(Opcode::empty_dict).bytes()),
      make_lines(tensors.count + tensors.aliases.size(), item),
      make_literal(Pickler().op(Opcode::stop).bytes()),
  });
  check_header_size("the export", "pickle", pickle->size());
  return pickle;
}

}  // namespace

std::string_view pytorch_unsupported_reason(std::string_view name, Dtype dtype,
                                            std::span<const uint64_t> shape) {
  if (is_block_type(dtype)) return blocks_need_dequantize;
  if (kind_of(dtype) == DtypeKind::opaque) return "PyTorch has no 6-bit floats";
  if (dtype == Dtype::f4 && (shape.empty() || shape.back() % 2 != 0)) {
    return "PyTorch keeps F4 in pairs, and its last axis is odd";
  }
  if (element_count(shape) == 0 && !row_major_strides(shape)) return "its strides would overflow";
  return is_utf8(name) ? "" : "its name is not UTF-8";
}

uint64_t pytorch_header_cost(std::string_view name, std::span<const uint64_t> shape,
                             uint64_t /*data_size*/) {
  // The longest spelling of a scalar has 184 bytes, and an axis adds a size and a stride.
  constexpr uint64_t longest_frame = 184;
  const bool is_vast = element_count(shape).value_or(0) - 1 >= INT32_MAX;
  return longest_frame + name.size() + shape.size() * (is_vast ? 20 : 10);
}

ContentPtr make_pytorch(const TensorList& tensors, const MetadataView& /*metadata*/) {
  static constexpr std::array record_names{"data.pkl", "byteorder", "version"};
  const std::array records{make_pickle(tensors), make_literal("little"), make_literal("3\n")};
  const auto name = [](size_t i) {
    if (i < record_names.size()) return fmt::format("archive/{}", record_names[i]);
    return fmt::format("archive/data/{}", i - record_names.size());
  };
  const auto content = [records, contents = std::make_shared<TensorContents>(tensors)](size_t i) {
    return i < records.size() ? records[i] : contents->at(i - records.size());
  };
  return make_zip({records.size() + tensors.count, name, content});
}

}  // namespace stfs
