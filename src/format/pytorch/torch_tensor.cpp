#include "format/pytorch/torch_tensor.h"

#include "base/checked.h"
#include "base/error.h"
#include "base/text.h"

namespace stfs {
namespace {

using pickle::Kind;
using pickle::Value;

std::optional<uint64_t> bytes_in(Value count, const TorchDtype& dtype) {
  const std::optional<uint64_t> elements = count.natural();
  return elements ? checked_multiply(*elements, dtype.width) : std::nullopt;
}

// How many elements the storage must have, for a tensor that has some.
std::optional<uint64_t> reach_of(const TorchTensor& tensor) {
  std::optional<uint64_t> reach = checked_add(tensor.first, 1);
  for (size_t i = 0; reach && i < tensor.shape.size(); ++i) {
    const std::optional<uint64_t> span = checked_multiply(tensor.shape[i] - 1, tensor.strides[i]);
    reach = span ? checked_add(*reach, *span) : std::nullopt;
  }
  return reach;
}

void prove_inside(const TorchTensor& tensor) {
  const uint64_t available = tensor.storage.size / tensor.storage.dtype->width;
  const std::optional<uint64_t> reach = reach_of(tensor);
  if (reach && *reach <= available) return;
  fail_damaged("has shape {}, strides {} and offset {}, which {}, but its storage has {}",
               bracketed(tensor.shape), bracketed(tensor.strides), tensor.first,
               reach ? "need " + plural(*reach, "element") : "overflow", available);
}

// Torch counts F4 in pairs, which lie along the last axis.
void split_pairs(TorchTensor& tensor) {
  if (tensor.shape.empty()) {
    tensor.shape = {1};
    tensor.strides = {1};
  }
  if (tensor.shape.back() > 1 && tensor.strides.back() != 1) {
    fail_unsupported("holds pairs of F4 that are not adjacent along its last axis");
  }
  for (uint64_t& stride : tensor.strides) stride *= 2;
  tensor.shape.back() *= 2;
  tensor.strides.back() = 1;
}

// The stride of an axis of one element means nothing, and torch leaves any number there.
void clear_idle_strides(TorchTensor& tensor) {
  for (size_t i = 0; i < tensor.shape.size(); ++i) {
    if (tensor.shape[i] == 1) tensor.strides[i] = 0;
  }
}

bool is_row_major(const TorchTensor& tensor) {
  uint64_t stride = 1;
  for (size_t i = tensor.shape.size(); i-- > 0; stride *= tensor.shape[i]) {
    if (tensor.shape[i] > 1 && tensor.strides[i] != stride) return false;
  }
  return true;
}

using pickle::Kind;
using pickle::Value;

std::optional<StoredTensor> channel_values(Value value, std::string_view name, Rebuilder& rebuilder,
                                           Arena& arena) {
  try {
    TorchTensor tensor = rebuilder.rebuild(value);
    if (tensor.shape.size() != 1) return std::nullopt;
    StoredTensor stored = place(std::move(tensor), arena);
    stored.name = name;
    return is_real(stored.dtype) ? std::optional(stored) : std::nullopt;
  } catch (const Unsupported&) {
    return std::nullopt;
  } catch (const Damage&) {
    return std::nullopt;
  }
}

}  // namespace

TorchStorage TorchStorage::part(Value first, Value count) const {
  const std::optional<uint64_t> skipped = bytes_in(first, *dtype);
  const std::optional<uint64_t> length = bytes_in(count, *dtype);
  if (!skipped || !length || !fits_inside(*skipped, *length, size)) {
    fail_damaged("is in a view of {} elements from offset {}, but its storage has {}",
                 count.number(), first.number(), size / dtype->width);
  }
  return {bytes, offset + *skipped, *length, dtype, big_endian};
}

TorchStorage StorageId::found_at(const Storage& bytes, uint64_t offset,
                                 uint64_t stored_size) const {
  // Torch has given empty storages the key of whatever lay at the same address.
  if (size != stored_size && size != 0) {
    fail_damaged("is in storage {}, which should have {} bytes, but has {}", quote(key), size,
                 stored_size);
  }
  const TorchStorage whole{&bytes, offset, size, dtype};
  return view.is(Kind::tuple) ? whole.part(view[1], view[2]) : whole;
}

StorageId parse_storage_id(Value id) {
  if (id[0].string() != "storage" || id.items().size() < 5) {
    fail_damaged("refers to something outside the pickle that is not a storage");
  }
  const TorchDtype& dtype = dtype_of_storage_class(id[1]);
  const std::optional<uint64_t> size = bytes_in(id[4], dtype);
  if (!size) fail_damaged("is in a storage whose size is not a count, or overflows");
  return {&dtype, storage_key(id[2]), *size, id[5]};
}

const TorchDtype& dtype_of_storage_class(Value type) {
  constexpr size_t longest_name = 200;
  const std::string_view name = type.global().substr(0, longest_name);
  const TorchDtype* dtype = torch_dtype_of_storage(after_last('.', name));
  if (dtype != nullptr) return *dtype;
  fail_damaged("has the unknown storage type {}, where one such as torch.FloatStorage was expected",
               quote(name));
}

std::string storage_key(Value key) {
  constexpr size_t longest_key = 255;
  if (!key.is(Kind::integer) && (!key.is_string() || key.string().size() > longest_key)) {
    fail_damaged("has a storage key that is neither a number nor a short text");
  }
  return key.to_string();
}

Shape parse_axes(Value tuple, std::string_view what) {
  if (!tuple.is_container()) fail_damaged("should have a tuple as its {}", what);
  Shape axes;
  for (const Value& item : tuple.items().first(std::min(tuple.items().size(), max_rank + 1))) {
    const std::optional<uint64_t> number = item.natural();
    if (!number) {
      fail_damaged("should have non-negative 64-bit integers in its {}, not {}", what,
                   item.is_plain() ? quote(item.to_string()) : "an object");
    }
    axes.push_back(*number);
  }
  return axes;
}

TorchTensor whole_storage(const TorchStorage& storage) {
  return {storage, 0, {storage.size / storage.dtype->width}, {1}};
}

StoredTensor place(TorchTensor tensor, Arena& axes) {
  const TorchStorage& storage = tensor.storage;
  const std::optional<Dtype> dtype = storage.dtype->dtype;
  if (!dtype) fail_unsupported("is of dtype {}, which has no code here", storage.dtype->name);
  if (tensor.shape.size() != tensor.strides.size()) {
    fail_damaged("has shape {}, but strides {}", bracketed(tensor.shape),
                 bracketed(tensor.strides));
  }
  clear_idle_strides(tensor);
  const bool is_empty = element_count(tensor.shape) == 0;
  if (is_empty) {
    tensor.strides.assign(tensor.shape.size(), 1);
  } else {
    prove_inside(tensor);
  }
  if (*dtype == Dtype::f4) split_pairs(tensor);
  if (!byte_count(*dtype, tensor.shape)) {
    fail_damaged("is {} of shape {}, which overflows in size", code_of(*dtype),
                 bracketed(tensor.shape));
  }
  // A few bytes could otherwise keep every report and export busy for years.
  if (const uint64_t size = *byte_count(*dtype, tensor.shape);
      size > 1024 * GiB && size / 64 > storage.size) {
    fail_unsupported("expands {} to {}, over the limit of 1 TiB", human_bytes(storage.size),
                     human_bytes(size));
  }

  StoredTensor stored;
  if (tensor.converted_to != nullptr && tensor.converted_to->dtype != dtype) {
    stored.converted_to = tensor.converted_to->dtype;
    if (!stored.converted_to || !is_conversion_target(*stored.converted_to) || !is_real(*dtype) ||
        !byte_count(*stored.converted_to, tensor.shape)) {
      fail_unsupported("is stored as {}, and is to be loaded as {}", code_of(*dtype),
                       tensor.converted_to->name);
    }
  }
  stored.storage = storage.bytes;
  stored.offset = storage.offset + (is_empty ? 0 : tensor.first * storage.dtype->width);
  stored.rank = static_cast<uint8_t>(tensor.shape.size());
  stored.dtype = *dtype;
  stored.encoding = {.big_endian = storage.big_endian && storage.dtype->width > 1,
                     .negated = tensor.negated,
                     .conjugated = tensor.conjugated && kind_of(*dtype) == DtypeKind::complex};
  stored.is_strided = !is_empty && !is_row_major(tensor);
  if (stored.is_strided) {
    tensor.shape.insert(tensor.shape.end(), tensor.strides.begin(), tensor.strides.end());
  }
  stored.axes = axes.keep<uint64_t>(tensor.shape).data();
  return stored;
}

TorchQuantisation read_quantiser(Value quantiser, Rebuilder& rebuilder, Arena& arena) {
  const std::string_view scheme = quantiser[0].global();
  if (scheme == "torch.per_tensor_affine") {
    return {.is_understood = quantiser[1].is(Kind::real) && quantiser[2].is(Kind::integer),
            .scale = static_cast<float>(quantiser[1].real()),
            .zero_point = static_cast<float>(quantiser[2].number())};
  }
  if (!is_one_of(scheme, {"torch.per_channel_affine", "torch.per_channel_affine_float_qparams"}))
    return {};
  const std::optional<StoredTensor> scales =
      channel_values(quantiser[1], "scales", rebuilder, arena);
  const std::optional<StoredTensor> zeros =
      channel_values(quantiser[2], "zero_points", rebuilder, arena);
  const std::optional<uint64_t> axis = quantiser[3].natural();
  if (!scales || !zeros || !axis) return {};
  return {.is_understood = true, .axis = axis, .scales = *scales, .zero_points = *zeros};
}

}  // namespace stfs
