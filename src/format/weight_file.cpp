#include "format/weight_file.h"
#include "base/hash_index.h"
#include "base/text.h"
#include "view/stored_elements.h"

namespace stfs {

Tensor StoredTensor::tensor() const {
  Tensor made{
      std::make_shared<StoredElements>(*storage, offset, dtype, encoding),
      is_strided ? Layout::strided(shape(), {axes + rank, rank}) : Layout::row_major(shape())};
  if (converted_to) made.convert_to(*converted_to);
  return made;
}

void reject_repeated_names(WeightFile& file, Findings& findings) {
  std::vector<StoredTensor>& tensors = file.tensors;
  HashIndex seen(tensors.size());
  for (uint32_t i = 0; i < tensors.size(); ++i) {
    const std::string_view name = tensors[i].name;
    const auto same_name = [&](uint32_t other) { return tensors[other].name == name; };
    if (const auto earlier = seen.insert(random_hash(name), i, same_name)) {
      findings.damage(
          "{}: tensor {} is in the header more than once; download or save the file again",
          file.source->path(), quote(name));
      tensors[i].storage = tensors[*earlier].storage = nullptr;
    }
  }
}

}  // namespace stfs
