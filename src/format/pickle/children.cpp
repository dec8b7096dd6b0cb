#include "format/pickle/children.h"

#include <algorithm>
#include <array>

namespace stfs::pickle {
namespace {

bool can_be_spelled(Value key) {
  constexpr size_t longest_tuple = 8;
  const std::span<const Value> parts = key.items();
  return key.is_plain() ||
         (key.is(Kind::tuple) && !parts.empty() && parts.size() <= longest_tuple &&
          std::all_of(parts.begin(), parts.end(), [](Value part) { return part.is_plain(); }));
}

Value position_key(size_t position) {
  return {Kind::integer, static_cast<int64_t>(position)};
}

bool is_dict(Value value) {
  const Object* object = value.object();
  return object != nullptr && object->callable.is(Kind::missing) && object->items.empty();
}

// An instance's state is its attributes, or a pair of those and its slots, or anything at all.
// Gives nothing in the last case.
std::optional<std::array<Value, 2>> attribute_dicts(Value state) {
  if (is_dict(state) || state.is(Kind::missing)) return std::array{state, Value()};
  const bool has_slots = state.is(Kind::tuple) && state.items().size() == 2 && is_dict(state[1]) &&
                         (is_dict(state[0]) || state[0].is(Kind::none));
  return has_slots ? std::optional(std::array{state[0], state[1]}) : std::nullopt;
}

}  // namespace

void for_each_child(Value container, ChildVisitor visit) {
  size_t position = 0;
  const auto visit_items = [&](std::span<const Value> items) {
    for (const Value& item : items) visit(position_key(position++), item);
  };
  const auto visit_entry = [&](const Entry& entry) {
    visit(can_be_spelled(entry.key) ? entry.key : position_key(position), entry.value);
    ++position;
  };

  visit_items(container.items());
  const Object* object = container.object();
  if (object == nullptr) return;
  for (const Entry& entry : object->entries) visit_entry(entry);
  // Dict classes are often made from the very values that they are then filled with.
  if (object->entries.empty()) visit_items(object->arguments.items());

  if (const auto dicts = attribute_dicts(object->state)) {
    for (const Value& dict : *dicts) {
      for (const Entry& attribute : dict.entries()) {
        // A state dict carries the versions of its modules here.
        if (attribute.key.string() != "_metadata") visit_entry(attribute);
      }
    }
  } else if (object->state.is(Kind::tuple)) {
    visit_items(object->state.items());
  } else {
    visit({Kind::text, "state"}, object->state);
  }
}

void append_key(std::string& name, Value key, bool is_top) {
  if (key.is(Kind::tuple)) {
    for (const Value& part : key.items()) append_key(name, part, std::exchange(is_top, false));
    return;
  }
  if (!is_top) name += '.';
  if (key.is_string()) {
    name += key.string();
  } else {
    name += key.to_string();
  }
}

bool has_key_without_name(Value container) {
  return !std::ranges::all_of(container.entries(), can_be_spelled, &Entry::key);
}

Value first_attribute_dict(Value instance) {
  const auto dicts =
      instance.is(Kind::object) ? attribute_dicts(instance.object()->state) : std::nullopt;
  return dicts ? (*dicts)[0] : Value();
}

uint64_t breadth_of(Value container) {
  uint64_t breadth = container.items().size() + container.entries().size();
  if (const Object* object = container.object()) {
    const Value state = object->state;
    breadth += object->arguments.items().size() + state.items().size() + state.entries().size() +
               state[0].entries().size() + state[1].entries().size();
    // Some modules have their attributes among their arguments.
    if (object->callable.global().starts_with("torch.fx.")) {
      breadth += object->arguments[0].entries().size() + object->arguments[1].entries().size();
    }
  }
  return breadth;
}

}  // namespace stfs::pickle
