#include "format/pytorch/unshown.h"

#include <algorithm>
#include <deque>
#include <unordered_set>

#include "base/text.h"
#include "base/unicode.h"
#include "format/pickle/children.h"
#include "format/pytorch/modules.h"

namespace stfs {
namespace {

using pickle::Kind;
using pickle::Value;

// Python 2's strings are bytes too, and those are metadata.
bool looks_like_text(std::string_view bytes) {
  std::string_view start = bytes.substr(0, 256);
  if (start.size() < bytes.size()) start.remove_suffix(unfinished_length(start));
  const auto is_control = [](unsigned char c) { return c < ' ' && (c < '\t' || c > '\r'); };
  return is_utf8(start) && std::ranges::none_of(start, is_control);
}

// Dates and code are pickled as bytes that are known not to be arrays.
bool holds_no_arrays(std::string_view type) {
  return type.starts_with("datetime.") ||
         is_one_of(type, {"dill._dill._create_code", "dill._dill._create_function", "numpy.dtype"});
}

// Breadth first, with a queue, since nothing limits how deep the graph is here.
class Search {
 public:
  Search(Rebuilder& rebuilder, Budget& budget, const std::string& path, Findings& findings)
      : rebuilder_(rebuilder), budget_(budget), path_(path), findings_(findings) {}

  // Reports the objects that hold bytes, and returns the names of the tensors.
  std::vector<std::string> run(Value top) {
    Place start;
    meet(start, {}, top);
    for (size_t next = 0; next < places_.size();) search(places_[next++]);
    return std::move(tensors_);
  }

 private:
  struct Place {
    Value value;
    Value key;  // Missing if it adds nothing to the name.
    Place* parent = nullptr;
    Place* owner = nullptr;  // The nearest instance of a foreign class, which may be this one.
    bool has_dtype = false;
    bool has_bytes = false;
    bool is_reported = false;
  };

  void search(Place& place) {
    const std::span<const Value> items = place.value.items();
    for (size_t i = 0; i < items.size(); ++i) {
      meet(place, {Kind::integer, static_cast<int64_t>(i)}, items[i]);
    }
    const pickle::Object* object = place.value.object();
    if (object == nullptr) return;
    for (const auto& [key, value] : object->entries) {
      if (key.is_container()) meet(place, {}, key);
      const bool is_group = std::ranges::count(module_groups, key.string()) > 0;
      meet(place, key.is_plain() && !is_group ? key : Value(), value);
    }
    for (const Value part : {object->callable, object->arguments, object->state})
      meet(place, {}, part);
  }

  void meet(Place& parent, Value key, Value value) {
    Place place{value, key, &parent, parent.owner};
    if (value.is(Kind::bytes)) return meet_bytes(place);
    if (rebuilder_.is_tensor(value)) {
      if (!rebuilder_.is_accounted_for(value)) {
        // A mesh keeps its ranks' numbers in a tensor.
        if (place.owner == nullptr || !place.owner->value.type().ends_with(".DeviceMesh"))
          tensors_.push_back(quote(name_of(place)));
        rebuilder_.account_for(value);
      }
      place.value = Rebuilder::attributes_of(value);
    }
    if (place.value.identity() == nullptr) return;

    const pickle::Object* object = place.value.object();
    const std::string_view type = object != nullptr ? object->callable.global() : "";
    if (type == "numpy.dtype") note(&Place::has_dtype, place);
    if (holds_no_arrays(type) || !has_depth(place.value)) return;
    if (!seen_.insert(place.value.identity()).second) return;
    budget_.spend(sizeof place);
    Place& added = places_.emplace_back(place);
    if (object != nullptr && !object->callable.is(Kind::missing)) added.owner = &added;
    if (type.starts_with("array.")) report_owner(added);
  }

  // Most containers, such as a module's empty lists of hooks, need no place in the queue.
  static bool has_depth(Value container) {
    const pickle::Object* object = container.object();
    return object == nullptr || !object->callable.is(Kind::missing) || breadth_of(container) > 0;
  }

  void meet_bytes(const Place& place) {
    constexpr size_t shortest_bare_blob = 256;
    const std::string_view bytes = place.value.string();
    if (place.owner == nullptr) {
      if (looks_like_text(bytes)) return;
      note(&Place::has_bytes, place);
      if (bytes.size() < shortest_bare_blob) return;
      findings_.note_unused("{}: {} is left out: it is {} of binary data", path_,
                            quote(name_of(place)), plural(bytes.size(), "byte"));
    } else if (!place.owner->is_reported) {
      looks_like_text(bytes) ? note(&Place::has_bytes, place) : report_owner(place);
    }
  }

  // Bytes beside a dtype are an array's. In an instance, so are those that look like text.
  void note(bool Place::*sign, const Place& place) {
    Place& holder = place.owner != nullptr ? *place.owner : *place.parent;
    holder.*sign = true;
    if (!holder.has_dtype || !holder.has_bytes) return;
    if (place.owner != nullptr) return report_owner(place);
    if (std::exchange(holder.is_reported, true)) return;
    const std::string name = name_of(holder);
    findings_.omit_tensor(name + '.',
                          "{}: an array is left out: {} holds binary data beside a NumPy dtype",
                          path_, name.empty() ? "its top" : quote(name));
  }

  void report_owner(const Place& place) {
    if (std::exchange(place.owner->is_reported, true)) return;
    const std::string name = name_of(*place.owner);
    findings_.omit_tensor(
        name + '.',
        "{}: {} is left out: it holds binary data in a class that is not known here, {}", path_,
        quote(name.empty() ? name_of(place) : name),
        quote(place.owner->value.object()->callable.global()));
  }

  std::string name_of(const Place& place) {
    std::vector<Value> keys;
    for (const Place* step = &place; step != nullptr; step = step->parent)
      keys.push_back(step->key);
    std::string name;
    for (auto key = keys.rbegin(); key != keys.rend() && name.size() < KiB; ++key) {
      if (!key->is(Kind::missing)) append_key(name, *key, name.empty());
    }
    budget_.spend(KiB + name.size() + keys.size() * sizeof(Value));
    return name;
  }

  Rebuilder& rebuilder_;
  Budget& budget_;
  const std::string& path_;
  Findings& findings_;
  std::deque<Place> places_;
  std::unordered_set<const void*> seen_;
  std::vector<std::string> tensors_;
};

}  // namespace

std::string report_unshown(Value top, Rebuilder& rebuilder, Budget& budget, const std::string& path,
                           Findings& findings) {
  const std::vector<std::string> names = Search(rebuilder, budget, path, findings).run(top);
  if (names.empty()) return "";

  constexpr size_t most_in_one_line = 10;
  Finding finding{Severity::omission};
  std::string phrase =
      fmt::format("it has {} that no state_dict() would hold", plural(names.size(), "more tensor"));
  for (size_t i = 0; i < names.size(); ++i) {
    if (i < most_in_one_line) {
      phrase += (i == 0 ? ": " : ", ") + names[i];
    } else {
      finding.details.push_back(fmt::format("{}: tensor {} is left out too", path, names[i]));
    }
  }
  if (!finding.details.empty()) phrase += ", and others";
  finding.text = fmt::format("{}: something is left out: {}", path, phrase);
  findings.add(std::move(finding));
  return phrase;
}

}  // namespace stfs
