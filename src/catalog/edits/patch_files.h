// The files of a patch that are named like views in the mount. `fc.weight.T.f64.rec` holds what
// that view of the patched model would hold, so undoing the view gives the tensor. With an index,
// as in `fc.weight[7,:4].txt`, the file gives only those positions.
#pragma once

#include <unordered_map>

#include "catalog/catalog.h"
#include "catalog/loose/files.h"

namespace stfs {

struct PatchTensor {
  std::string component;
  std::string name;
  Derived value;
  std::optional<uint32_t> tied_to;  // An earlier tensor of the patch.

  std::string full_name() const { return component.empty() ? name : component + '/' + name; }
};

struct Patch {
  Catalog files;  // It owns what the tensors point to.
  std::vector<PatchTensor> tensors;
  std::set<uint32_t> removed;  // The positions of the tensors that whiteouts take away.
};

class TensorsByName {
 public:
  struct View {
    uint32_t tensor;
    std::string_view suffix;  // It may be malformed.
  };

  explicit TensorsByName(const Catalog& catalog);

  std::optional<uint32_t> find(std::string_view component, std::string_view name) const;

  // The view that a file is named after, in either layout. As in a mount, the longest name wins.
  // A .safetensors file is no such view, since it names its tensors itself.
  std::optional<View> find_view(const LooseFile& file) const;
  std::optional<uint32_t> find_path(std::string_view path) const;

 private:
  std::unordered_map<std::string, uint32_t> positions_;
};

// Each file must give a tensor. Any other file is refused, with a message that says
// what was expected.
Patch read_patch_files(const Catalog& catalog, const TensorsByName& names, const Folder& folder,
                       const LooseListing& listing);

}  // namespace stfs
