#include "catalog/quantised/layer.h"

#include <algorithm>

#include "catalog/quantised/helper_names.h"
#include "view/tensor_content.h"

namespace stfs::quantised {
namespace {

using namespace std::string_view_literals;

std::string_view up_to_last_dot(std::string_view name) {
  return name.substr(0, name.rfind('.') + 1);
}

// Up to the last dot, but bitsandbytes and PyTorch put further dots in their leaves.
std::string_view prefix_of(std::string_view name) {
  if (name == "weight" || name.ends_with(".weight")) return up_to_last_dot(name);
  for (const std::string_view start : {"_packed_params."sv, "weight."sv}) {
    const size_t at = name.find(start);
    if (at != name.npos && (at == 0 || name[at - 1] == '.')) return name.substr(0, at);
  }
  return up_to_last_dot(without_bitsandbytes_suffix(name));
}

// For each entry, its own prefix or that of a layer with codes up to two levels above it.
std::vector<std::string_view> owning_prefixes(std::span<const Entry> entries) {
  std::vector<std::string_view> own(entries.size());
  HashIndex coded(entries.size());
  for (uint32_t i = 0; i < entries.size(); ++i) {
    own[i] = prefix_of(entries[i].name());
    const std::string_view leaf = entries[i].name().substr(own[i].size());
    if (leaf == "weight.absmax" || (is_layers_own_weight(leaf) && may_be_codes(entries[i])))
      coded.insert(random_hash(own[i]), i, [&](uint32_t other) { return own[other] == own[i]; });
  }
  // A layer with codes keeps its prefix, so `coded` stays true while the others change.
  for (std::string_view& result : own) {
    std::string_view prefix = result;
    const auto is_same = [&](uint32_t other) { return own[other] == prefix; };
    for (int level = 0; level < 3 && !prefix.empty(); ++level) {
      if (coded.find(random_hash(prefix), is_same)) {
        result = prefix;
        break;
      }
      prefix = up_to_last_dot(prefix.substr(0, prefix.size() - 1));
    }
  }
  return own;
}

[[noreturn]] void refuse(const Entry& entry, std::string_view expected) {
  fail_damaged("{} is {} {}, where {} was expected", quote(entry.name()), code_of(entry.dtype()),
               bracketed(entry.shape()), expected);
}

}  // namespace

const Entry* Layer::find(std::string_view leaf) const {
  const Entry* const* found = ledger_.find(leaf);
  return found != nullptr ? *found : nullptr;
}

const Entry* Layer::take(std::string_view leaf) {
  const Entry* const* found = ledger_.claim(leaf);
  if (found == nullptr) return nullptr;
  const Entry& entry = **found;
  if (entry.count() == 0) fail_damaged("{} is empty", quote(entry.name()));
  if (entry.is_stored_in_another_dtype()) {
    fail_damaged("{} is not stored in its own dtype", quote(entry.name()));
  }
  return &entry;
}

const Entry& Layer::require(std::string_view leaf) {
  const Entry* entry = take(leaf);
  if (entry == nullptr) fail_damaged("{} is missing", quote(std::string(prefix_).append(leaf)));
  return *entry;
}

Layers::Layers(std::span<const Entry> entries) : by_prefix_(entries.size()) {
  const std::vector<std::string_view> owners = owning_prefixes(entries);
  std::vector<std::string_view> prefixes;
  std::vector<std::vector<Layer::Member>> members;
  for (const Entry& entry : entries) {
    const std::string_view prefix = owners[&entry - entries.data()];
    const auto is_same = [&](uint32_t layer) { return prefixes[layer] == prefix; };
    const uint32_t layer =
        by_prefix_.insert(random_hash(prefix), prefixes.size(), is_same).value_or(prefixes.size());
    if (layer == prefixes.size()) {
      prefixes.push_back(prefix);
      members.emplace_back().reserve(2);
    }
    members[layer].push_back({entry.name().substr(prefix.size()), &entry});
  }
  layers_.reserve(prefixes.size());
  for (size_t i = 0; i < prefixes.size(); ++i)
    layers_.emplace_back(prefixes[i], std::move(members[i]));
}

Layer* Layers::find(std::string_view prefix) {
  const std::optional<uint32_t> found = by_prefix_.find(
      random_hash(prefix), [&](uint32_t layer) { return layers_[layer].prefix() == prefix; });
  return found ? &layers_[*found] : nullptr;
}

const Entry* Layers::find_tensor(std::string_view name) {
  const std::string_view prefix = prefix_of(name);
  const Layer* layer = find(prefix);
  return layer != nullptr ? layer->find(name.substr(prefix.size())) : nullptr;
}

std::span<const Entry> entries_of(std::span<const Entry> all, size_t component) {
  return {std::ranges::lower_bound(all, component, {}, &Entry::component),
          std::ranges::upper_bound(all, component, {}, &Entry::component)};
}

const Entry& with_shape(const Entry& entry, const Shape& shape) {
  if (!std::ranges::equal(entry.shape(), shape)) refuse(entry, "the shape " + bracketed(shape));
  return entry;
}

const Entry& with_rank(const Entry& entry, size_t least, size_t most) {
  if (entry.shape().size() < least || entry.shape().size() > most) {
    refuse(entry, fmt::format("a rank of {}{}", least, most > least ? " or more" : ""));
  }
  return entry;
}

const Entry& with_dtype(const Entry& entry, std::initializer_list<Dtype> dtypes) {
  if (std::ranges::count(dtypes, entry.dtype()) == 0) refuse(entry, code_of(*dtypes.begin()));
  return entry;
}

const Entry& with_floats(const Entry& entry) {
  if (kind_of(entry.dtype()) != DtypeKind::floating) refuse(entry, "a floating-point dtype");
  return entry;
}

const Entry& with_one_element(const Entry& entry) {
  if (entry.count() != 1) refuse(entry, "one element");
  return entry;
}

std::string read_setting(const Entry& entry) {
  if (entry.bytes() > 64 * KiB || is_packed(entry.dtype()))
    refuse(entry, "a few bytes of settings");
  std::string bytes(entry.bytes(), '\0');
  TensorContent(entry.uncast_tensor()).read(0, mutable_bytes_of(bytes));
  return bytes;
}

}  // namespace stfs::quantised
