#include "tree/attributes.h"

#include <linux/limits.h>

#include <set>

#include "base/text.h"
#include "format/npy/writer.h"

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
  return attributes;
}

Attributes metadata_attributes(const Catalog& catalog) {
  Attributes attributes;
  std::set<std::string_view> keys;
  size_t list_size = 0;
  for (const WeightFile& file : catalog.files) {
    for (const auto& [key, value] : file.metadata) {
      std::string name = "user.metadata." + key;
      if (name.size() > XATTR_NAME_MAX || name.find('\0') != name.npos ||
          value.size() > XATTR_SIZE_MAX || list_size + name.size() + 1 > XATTR_LIST_MAX ||
          !keys.insert(key).second) {
        continue;
      }
      list_size += name.size() + 1;
      attributes.push_back({std::move(name), value});
    }
  }
  return attributes;
}

}  // namespace stfs
