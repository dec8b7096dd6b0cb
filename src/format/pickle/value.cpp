#include "format/pickle/value.h"

#include <fmt/core.h>

namespace stfs::pickle {

int64_t Value::number() const {
  return is(Kind::boolean) || is(Kind::integer) || is(Kind::persistent) ? number_ : 0;
}

std::optional<uint64_t> Value::natural() const {
  return is(Kind::integer) && number_ >= 0 ? std::optional<uint64_t>(number_) : std::nullopt;
}

std::span<const Value> Value::items() const {
  if (is(Kind::tuple)) return {tuple_, size_};
  if (is(Kind::object)) return object_->items;
  return {};
}

Value Value::operator[](size_t position) const {
  return position < items().size() ? items()[position] : Value();
}

Value Value::find(std::string_view key) const {
  if (object() == nullptr) return {};
  for (const Entry& entry : object_->entries) {
    if (entry.key.is_string() && entry.key.text() == key) return entry.value;
  }
  return {};
}

std::span<const Entry> Value::entries() const {
  return is(Kind::object) ? object_->entries : std::span<const Entry>();
}

Value Value::attribute(std::string_view name) const {
  const Value state = is(Kind::object) ? object_->state : Value();
  for (const Value dict : {state, state[0], state[1]}) {
    if (const Value found = dict.find(name); !found.is(Kind::missing)) return found;
  }
  return {};
}

std::string_view Value::type() const {
  return is(Kind::object) ? object_->callable.global() : "";
}

const void* Value::identity() const {
  if (is(Kind::tuple) && size_ > 0) return tuple_;
  return object();
}

std::string Value::to_string() const {
  switch (kind_) {
    case Kind::none: return "None";
    case Kind::boolean: return number_ != 0 ? "True" : "False";
    case Kind::integer: return std::to_string(number_);
    case Kind::real: return real_to_string(real_);
    default: return std::string(is_plain() ? text() : "");
  }
}

std::string real_to_string(double real) {
  const std::string text = fmt::format("{}", real);
  return text.find_first_not_of("-0123456789") == text.npos ? text + ".0" : text;
}

}  // namespace stfs::pickle
