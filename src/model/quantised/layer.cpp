#include "model/quantised/layer.h"

#include <algorithm>

#include "base/hash_index.h"
#include "base/text.h"
#include "view/tensor_content.h"

namespace stfs::quantised {
namespace {

// Up to the last dot, but bitsandbytes and PyTorch put further dots in their leaves.
size_t prefix_length(std::string_view name) {
  const size_t last = name.rfind('.') + 1;
  if (name.substr(last) == "weight") return last;
  for (const std::string_view start : {"_packed_params.", "weight."}) {
    const size_t at = name.find(start);
    if (at != name.npos && (at == 0 || name[at - 1] == '.')) return at;
  }
  return last;
}

[[noreturn]] void refuse(const Entry& entry, std::string_view expected) {
  fail_damaged("{} is {} {}, where {} was expected", quote(entry.name()), code_of(entry.dtype()),
               bracketed(entry.shape()), expected);
}

}  // namespace

Layer::Member* Layer::member(std::string_view leaf) const {
  const auto found = std::ranges::lower_bound(members_, leaf, {}, &Member::leaf);
  return found != members_.end() && found->leaf == leaf ? &*found : nullptr;
}

const Entry* Layer::find(std::string_view leaf) const {
  const Member* found = member(leaf);
  return found != nullptr ? found->entry : nullptr;
}

const Entry* Layer::take(std::string_view leaf) {
  Member* found = member(leaf);
  if (found == nullptr) return nullptr;
  found->is_taken = true;
  const Entry& entry = *found->entry;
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

void for_each_layer(std::span<const Entry> entries, FunctionRef<void(Layer&)> visit) {
  constexpr uint32_t none = UINT32_MAX;
  std::vector<std::string_view> prefixes;
  std::vector<uint32_t> last_member;
  std::vector<uint32_t> member_before(entries.size());
  HashIndex by_prefix(entries.size());
  for (uint32_t i = 0; i < entries.size(); ++i) {
    const std::string_view prefix = entries[i].name().substr(0, prefix_length(entries[i].name()));
    const auto is_same = [&](uint32_t layer) { return prefixes[layer] == prefix; };
    const uint32_t layer =
        by_prefix.insert(random_hash(prefix), prefixes.size(), is_same).value_or(prefixes.size());
    if (layer == prefixes.size()) {
      prefixes.push_back(prefix);
      last_member.push_back(none);
    }
    member_before[i] = std::exchange(last_member[layer], i);
  }

  std::vector<Layer::Member> members;
  for (size_t number = 0; number < prefixes.size(); ++number) {
    members.clear();
    for (uint32_t i = last_member[number]; i != none; i = member_before[i]) {
      members.push_back({entries[i].name().substr(prefixes[number].size()), &entries[i]});
    }
    std::ranges::sort(members, {}, &Layer::Member::leaf);
    Layer layer(prefixes[number], members);
    visit(layer);
  }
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
