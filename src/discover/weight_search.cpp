#include "discover/weight_search.h"

#include <algorithm>
#include <array>
#include <set>

#include "base/error.h"
#include "base/text.h"

namespace stfs {
namespace {

struct OtherExtension {
  std::string_view extension;       // An extension that ends in a dash is followed by a count.
  std::string_view foreign_format;  // Empty if such a file mounts when it is named as the SOURCE.
  bool is_doubtful = false;
};

constexpr auto other_extensions = std::to_array<OtherExtension>({
    {".pth.tar", ""},
    {".pt.tar", ""},
    {".npz", ""},
    {".npy", ""},
    {".tar", "", true},
    {".pkl", "", true},
    {".pickle", "", true},
    {".joblib", "joblib"},
    {".data-00000-of-", "TensorFlow checkpoint"},
    {".distcp", ""},
    {".ggml", "GGML"},
    {".onnx", "ONNX"},
    {".onnx_data", "ONNX"},
    {".onnx.data", "ONNX"},
    {".h5", "HDF5"},
    {".hdf5", "HDF5"},
    {".keras", "Keras"},
    {".msgpack", "Flax"},
    {".ot", "TorchScript"},
    {".ptl", "TorchScript"},
    {".pt2", "torch.export"},
    {".pte", "ExecuTorch"},
    {".tflite", "TensorFlow Lite"},
    {".pb", "TensorFlow"},
    {".mlmodel", "Core ML"},
    {".nemo", "NeMo"},
    {".pdparams", "Paddle"},
});

}  // namespace

std::optional<FoundFile> as_weight_file(const Folder::Item& item, std::string_view variant) {
  if (std::optional<FileName> name = classify(item.name, variant))
    return FoundFile{item, std::move(*name)};
  const std::string lower = lower_case(item.name);
  for (const auto& [extension, foreign_format, is_doubtful] : other_extensions) {
    const size_t at = lower.rfind(extension);
    if (at == lower.npos || !(lower.ends_with(extension) || extension.ends_with('-'))) continue;
    // Stems, variants and numbers are spelled alike in every format.
    std::optional<FileName> name = classify(item.name.substr(0, at) + ".bin", variant);
    if (!name || name->stem.starts_with("random_states")) break;  // That is accelerate's.
    name->name = item.name;
    name->format = nullptr;
    return FoundFile{item, std::move(*name), foreign_format, is_doubtful};
  }
  return std::nullopt;
}

WeightSearch search_for_weights(const FolderPtr& top, std::string_view variant) {
  WeightSearch search{{SearchedFolder{top}}};
  std::set visited{top->examine(".").identity};
  size_t names_left = most_searched_names;
  for (size_t next = 0; next < search.folders.size(); ++next) {
    const FolderPtr folder = search.folders[next].folder;
    std::vector<Folder::Item> items;
    try {
      items = folder->survey(next == 0 ? SIZE_MAX : names_left + 1);
    } catch (const Error& error) {
      search.folders[next].error = error.what();
    }
    if (next > 0) {
      search.has_stopped_early |= items.size() > names_left;
      names_left -= std::min(names_left, items.size());
    }
    std::ranges::sort(items, natural_less, &Folder::Item::name);
    for (const Folder::Item& item : items) {
      if (item.name.starts_with('.') || item.name == "lost+found") continue;
      if (item.kind != Folder::Kind::folder) {
        if (auto file = as_weight_file(item, variant))
          search.folders[next].files.push_back(std::move(*file));
      } else if (search.folders.size() > most_searched_folders) {
        search.has_stopped_early = true;
      } else if (!item.identity || visited.insert(item.identity).second) {
        search.folders.push_back({folder->subfolder(item.name), next});
      }
    }
  }
  return search;
}

}  // namespace stfs
