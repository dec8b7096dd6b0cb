#include "format/pickle/heap.h"

#include <utility>

#include "base/text.h"
#include "base/unicode.h"
#include "format/pickle/numpy_types.h"

namespace stfs::pickle {
namespace {

// The name without its module, if that is the one of Python 2's or 3's built-in types.
std::string_view builtin_name(std::string_view global) {
  for (const std::string_view module : {"builtins.", "__builtin__."}) {
    if (global.starts_with(module)) return global.substr(module.size());
  }
  return {};
}

}  // namespace

Object& Heap::object() {
  if (!spares_.empty()) {
    Object& spare = *spares_.back();
    spares_.pop_back();
    return spare;
  }
  budget_.spend(sizeof(Object));
  return objects_.emplace_back();
}

void Heap::recycle(Object& object) {
  object.entries.clear();
  object = {.entries = std::move(object.entries)};
  spares_.push_back(&object);
}

Value Heap::call(Value callable, Value arguments) {
  const std::string_view name = callable.global();
  const Value first = arguments[0];
  if (name == "torch.Size" && first.is(Kind::tuple)) return first;
  // A large checkpoint has millions of these, and none needs the comparisons below.
  if (name.starts_with("torch.distributed.")) return record_of(callable, arguments);
  const std::string_view builtin = builtin_name(name);

  if (name == "collections.OrderedDict" || name == "collections.Counter" || builtin == "dict") {
    return dict_from(first);
  }
  if (name == "collections.defaultdict") return Value(object());
  if (is_one_of(builtin, {"set", "frozenset", "list", "tuple"}) ||
      is_one_of(name, {"collections.deque", "torch.Size"})) {
    return copy_of(first);
  }
  if (name == "_codecs.encode" || builtin == "bytes" || builtin == "bytearray") {
    if (arguments.items().empty()) return string(Kind::bytes, "");
    if (first.is(Kind::bytes) && arguments.items().size() == 1) return first;
    if (first.is(Kind::text) && is_one_of(arguments[1].string(), {"latin1", "latin-1"})) {
      return bytes_from_latin1(first.string());
    }
  }
  // As plain values, NumPy's scalars can be keys, and are named by their value.
  if (numpy_core_function(callable) == "multiarray.scalar" && arguments[1].is(Kind::bytes)) {
    budget_.spend(arguments[1].string().size());
    std::string text;
    if (const std::optional<Value> plain = numpy_scalar(first, arguments[1].string(), text)) {
      const bool has_text = plain->is_string() || plain->is(Kind::long_integer);
      return has_text ? string(plain->kind(), text) : *plain;
    }
  }
  // Protocol 1 makes an instance from its class, its built-in base and that base's contents.
  if (name == "copy_reg._reconstructor" || name == "copyreg._reconstructor") {
    const Value instance = copy_of(arguments[2]);
    instance.object()->callable = first;
    return instance;
  }
  return record_of(callable, arguments);
}

Value Heap::record_of(Value callable, Value arguments) {
  Object& record = object();
  record.callable = callable;
  record.arguments = arguments;
  return Value(record);
}

// Each character stands for one byte. Any other text is kept as it is, and so is not bytes.
Value Heap::bytes_from_latin1(std::string_view text) {
  budget_.spend(text.size());
  std::string bytes;
  bytes.reserve(text.size());
  for (std::string_view rest = text; !rest.empty();) {
    const std::optional<char32_t> code = take_character(rest).code;
    if (!code || *code > 0xFF) return {Kind::text, text};
    bytes += static_cast<char>(*code);
  }
  return long_string(Kind::bytes, std::move(bytes));
}

Value Heap::copy_of(Value container) {
  Object& copy = object();
  budget_.spend(container.items().size_bytes());
  copy.items.assign(container.items().begin(), container.items().end());
  if (const Object* original = container.object()) {
    budget_.spend(original->entries.size() * sizeof(Entry));
    copy.entries = original->entries;
  }
  return Value(copy);
}

// From another dict, or from a list of pairs as Python 2 wrote it.
Value Heap::dict_from(Value contents) {
  Object& dict = *copy_of(contents).object();
  for (const Value& pair : std::exchange(dict.items, {}))
    dict.entries.push_back({pair[0], pair[1]});
  return Value(dict);
}

}  // namespace stfs::pickle
