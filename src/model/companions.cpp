#include "model/companions.h"

#include <algorithm>

#include "model/edits.h"
#include "model/file_name.h"
#include "model/load.h"

namespace stfs {
namespace {

// Opens only what the readers of the weights could read, since a companion has no say in who that
// is.
class SharedFolder final : public Folder {
 public:
  SharedFolder(FolderPtr folder, std::span<const Source* const> weights)
      : Folder(folder->path()),
        folder_(std::move(folder)),
        weights_(weights.begin(), weights.end()) {}

  SourcePtr open(std::string_view name) const override {
    SourcePtr source = folder_->open_if_shareable(name, weights_);
    if (!source) fail(EACCES, "not every reader of this mount could read {}", path_of(name));
    return source;
  }

  FolderPtr subfolder(std::string_view name) const override {
    return std::make_shared<SharedFolder>(folder_->subfolder(name), weights_);
  }

  std::vector<Item> list(size_t most) const override { return folder_->list(most); }
  bool is_far() const override { return folder_->is_far(); }
  Item examine(std::string_view name) const override { return folder_->examine(name); }
  bool is_shareable(std::span<const Source* const> weights) const override {
    return folder_->is_shareable(weights);
  }
  SourcePtr open_if_shareable(std::string_view name,
                              std::span<const Source* const> weights) const override {
    return folder_->open_if_shareable(name, weights);
  }

 private:
  FolderPtr folder_;
  std::vector<const Source*> weights_;
};

// The library whose file the chosen weights lack, if they are a model or an adapter alone.
std::optional<Library> missing_half(const Folder& folder, std::span<const Source* const> weights) {
  const auto count_starting = [&](const std::string& start) {
    return std::ranges::count_if(
        weights, [&](const Source* each) { return each->path().starts_with(start); });
  };
  const auto adapters = count_starting(folder.path_of(adapter_stem));
  if (adapters == 0) return Library::peft;
  return adapters == count_starting(folder.path_of("")) ? std::optional(Library::transformers)
                                                        : std::nullopt;
}

}  // namespace

std::optional<Companion> load_companion(const FolderPtr& folder, EditOptions edits,
                                        std::span<const Source* const> weights) {
  const std::optional<Library> library = missing_half(*folder, weights);
  // These name tensors of the mounted half.
  edits.renames.clear();
  edits.views.clear();
  edits.patches.clear();
  for (const WeightFormat& format : weight_formats()) {
    if (!library || !format.writer) continue;
    const std::string file(format.writer->file_name(*library));
    for (const std::string& name : {file + ".index.json", file}) {
      if (!folder->has(name)) continue;
      try {
        const auto shared = std::make_shared<SharedFolder>(folder, weights);
        Catalog catalog = apply_edits(load_catalog({shared, shared->open(name)}, {}), edits);
        return Companion{"", *library, std::make_shared<Catalog>(std::move(catalog))};
      } catch (const Error&) {
        // Another file may do.
      }
    }
  }
  return std::nullopt;
}

}  // namespace stfs
