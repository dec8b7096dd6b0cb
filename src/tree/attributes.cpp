#include "tree/attributes.h"

#include <linux/limits.h>

#include <set>

#include "base/checked.h"
#include "base/text.h"
#include "format/npy/npy.h"
#include "view/joined_elements.h"

namespace stfs {

Attributes attributes_of(const View& view) {
  const Tensor held = view.format == Format::npy ? widen_for_numpy(view.tensor) : view.tensor;
  Attributes attributes{{"user.shape", bracketed(held.layout.shape())},
                        {"user.dtype", std::string(code_of(held.dtype()))}};
  if (view.name.size() <= XATTR_SIZE_MAX)
    attributes.push_back({"user.name", std::string(view.name)});
  attributes.push_back({"user.source", held.source().path()});
  if (const auto offset = view.format == Format::raw ? held.source_offset() : std::nullopt) {
    attributes.push_back({"user.offset", std::to_string(*offset)});
  }
  if (held.big_endian) attributes.push_back({"user.byteorder", "big"});
  if (const JoinedElements* joined = JoinedElements::under(held))
    attributes.push_back({"user.pieces", std::to_string(joined->tiling().pieces().size())});
  return attributes;
}

// ext4 keeps a file's attributes in one block of 4 KiB, each with 16 bytes before it. Some room is
// left for the block's header, and for the copy's own security label and access lists.
std::vector<std::string> names_to_list(const Attributes& attributes) {
  uint64_t room = 3584;
  std::vector<std::string> names;
  for (const auto& [name, value] : attributes) {
    const uint64_t size = 16 + round_up(name.size(), 4) + round_up(value.size(), 4);
    if (size > room) continue;
    room -= size;
    names.push_back(name);
  }
  return names;
}

Attributes metadata_attributes(const Catalog& catalog) {
  Attributes attributes;
  std::set<std::string_view> keys;
  for (const WeightFile& file : catalog.files) {
    for (const auto& [key, value] : file.metadata) {
      std::string name = "user.metadata." + key;
      if (name.size() > XATTR_NAME_MAX || name.find('\0') != name.npos ||
          value.size() > XATTR_SIZE_MAX || !keys.insert(key).second) {
        continue;
      }
      attributes.push_back({std::move(name), value});
    }
  }
  return attributes;
}

}  // namespace stfs
