#include "format/gguf/keys.h"

#include <set>

#include "base/error.h"
#include "base/limits.h"
#include "base/text.h"
#include "json/writer.h"

namespace stfs::gguf {
namespace {

constexpr uint64_t least_tensor_size = 24;
constexpr uint64_t least_key_size = 13;

enum class Type : uint32_t {
  u8,
  i8,
  u16,
  i16,
  u32,
  i32,
  f32,
  boolean,
  string,
  array,
  u64,
  i64,
  f64
};

constexpr std::string_view true_shape_prefix = "comfy.gguf.orig_shape.";

// The size of a value of this type. For a string or an array, the size when it is empty.
uint64_t size_of(Type type) {
  constexpr std::array<uint8_t, 13> sizes{1, 1, 2, 2, 4, 4, 4, 1, 8, 12, 8, 8, 8};
  return sizes[static_cast<size_t>(type)];
}

// Reads the value of one key.
class ValueReader {
 public:
  struct Array {
    Type type;
    uint64_t count;
  };

  ValueReader(Fields& fields, std::string_view key) : fields_(fields), key_(key) {}

  Type type() {
    const auto code = fields_.number<uint32_t>();
    if (code > static_cast<uint32_t>(Type::f64)) {
      fail_damaged("{}: key {} has a value of the unknown type {}; download or save the file again",
                   fields_.path(), quote(key_), code);
    }
    return static_cast<Type>(code);
  }

  Array array() {
    const Type item_type = type();
    return {item_type, fields_.count_of("items", size_of(item_type))};
  }

  // Of anything but an array.
  std::string text(Type type) {
    switch (type) {
      case Type::u8: return spelled<uint8_t>();
      case Type::i8: return spelled<int8_t>();
      case Type::u16: return spelled<uint16_t>();
      case Type::i16: return spelled<int16_t>();
      case Type::u32: return spelled<uint32_t>();
      case Type::i32: return spelled<int32_t>();
      case Type::u64: return spelled<uint64_t>();
      case Type::i64: return spelled<int64_t>();
      case Type::f32: return spelled<float>();
      case Type::f64: return spelled<double>();
      case Type::boolean: return fields_.number<uint8_t>() != 0 ? "true" : "false";
      default: return std::string(fields_.string());
    }
  }

  void skip(Array items, size_t depth = 1) {
    check_nesting(fields_.path(), depth);
    if (items.type == Type::string) {
      for (uint64_t i = 0; i < items.count; ++i) fields_.string();
    } else if (items.type == Type::array) {
      for (uint64_t i = 0; i < items.count; ++i) skip(array(), depth + 1);
    } else {
      fields_.skip(items.count * size_of(items.type));
    }
  }

  // Gives nothing unless the items are lengths of axes.
  std::optional<Shape> shape(Array items) {
    if (items.type != Type::i32 || items.count > max_rank) {
      skip(items);
      return std::nullopt;
    }
    Shape lengths;
    for (uint64_t i = 0; i < items.count; ++i) lengths.push_back(fields_.number<uint32_t>());
    const auto is_negative = [](uint64_t length) { return length > INT32_MAX; };
    return std::ranges::any_of(lengths, is_negative) ? std::nullopt : std::optional(lengths);
  }

  // JSON has no number for NaN or infinity, so those are strings. `before` is the size of the
  // other keys' text, which counts towards the limit.
  void append_json(Array items, std::string& out, uint64_t before, size_t depth = 1) {
    check_nesting(fields_.path(), depth);
    out += '[';
    for (uint64_t i = 0; i < items.count; ++i) {
      check_header_size(fields_.path(), "metadata, as text,", before + out.size());
      if (i > 0) out += ',';
      if (items.type == Type::array) {
        append_json(array(), out, before, depth + 1);
        continue;
      }
      const std::string item = text(items.type);
      const bool is_string =
          items.type == Type::string || item.ends_with("nan") || item.ends_with("inf");
      out += is_string ? json::CompactWriter().value(item).take() : item;
    }
    out += ']';
  }

 private:
  template <class T>
  std::string spelled() {
    return fmt::format("{}", fields_.number<T>());
  }

  Fields& fields_;
  std::string_view key_;
};

}  // namespace

Fields::Fields(const Source& source)
    : cursor_(source, 0, source.size()), end_(std::min(source.size(), max_header_size)) {
  cursor_.skip(magic.size());
  auto version = number<uint32_t>();
  is_big_endian_ = version % 0x10000 == 0;
  if (is_big_endian_) version = __builtin_bswap32(version);
  if (version != 2 && version != 3) {
    fail_damaged("{} is of GGUF version {}, and only versions 2 and 3 can be read; {}", path(),
                 version,
                 version == 1 ? "download a newer file, or convert the model again"
                              : "it is damaged, or newer than this program");
  }
  tensor_count_ = count_of("tensors", least_tensor_size);
  key_count_ = count_of("keys", least_key_size);
  check_tensor_count(path(), tensor_count_);
  check_key_count(path(), key_count_);
}

void Fields::refuse_count(uint64_t count, std::string_view things, uint64_t size) const {
  if (count <= cursor_.remaining() / size)
    check_header_size(path(), "header", position() + count * size);
  fail_damaged(
      "{} is cut short or damaged: at byte {} its header promises {} {}, but only {} bytes follow; "
      "download or copy it again",
      path(), position() - sizeof count, count, things, cursor_.remaining());
}

Keys read_keys(Fields& fields, Findings& findings) {
  Keys keys;
  std::set<std::string> seen;
  for (uint64_t i = 0; i < fields.key_count(); ++i) {
    const auto [place, is_new] = seen.emplace(fields.string());
    const std::string& key = *place;
    if (!is_new) {
      findings.damage("{}: key {} is in the header more than once; save the file again",
                      fields.path(), quote(key));
    }
    ValueReader value(fields, key);
    if (const Type type = value.type(); type != Type::array) {
      std::string text = value.text(type);
      if (is_new) keys.values.emplace_back(key, std::move(text));
    } else if (!key.starts_with(true_shape_prefix)) {
      value.skip(value.array());
    } else if (std::optional<Shape> shape = value.shape(value.array())) {
      keys.true_shapes.emplace(key.substr(true_shape_prefix.size()), std::move(*shape));
    } else {
      findings.damage("{}: key {} should be a shape, as an array of i32; save the file again",
                      fields.path(), quote(key));
    }
  }
  return keys;
}

Metadata read_all_keys(const Source& source) {
  source.verify();
  Fields fields(source);
  Metadata all;
  std::set<std::string> seen;
  uint64_t size = 0;
  for (uint64_t i = 0; i < fields.key_count(); ++i) {
    const auto [key, is_new] = seen.emplace(fields.string());
    ValueReader value(fields, *key);
    std::string text;
    if (const Type type = value.type(); type == Type::array) {
      value.append_json(value.array(), text, size);
    } else {
      text = value.text(type);
    }
    size += text.size();
    if (is_new) all.emplace_back(*key, std::move(text));
  }
  source.verify();
  return all;
}

}  // namespace stfs::gguf
