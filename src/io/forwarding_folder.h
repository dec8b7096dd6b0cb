// The base of a Folder that changes how the files of another folder are opened.
#pragma once

#include "io/folder.h"

namespace stfs {

class ForwardingFolder : public Folder {
 public:
  explicit ForwardingFolder(FolderPtr inner) : Folder(inner->path()), inner_(std::move(inner)) {}

  std::vector<Item> list(size_t most) const override { return inner_->list(most); }
  std::vector<Item> survey(size_t most) const final { return inner_->survey(most); }
  Item examine(std::string_view name) const final { return inner_->examine(name); }
  Attributes attributes(std::string_view name) const final { return inner_->attributes(name); }
  bool is_remote() const final { return inner_->is_remote(); }
  bool is_shareable(std::span<const Source* const> weights) const final {
    return inner_->is_shareable(weights);
  }
  SourcePtr open_if_shareable(std::string_view name,
                              std::span<const Source* const> weights) const override {
    return inner_->open_if_shareable(name, weights);
  }

 protected:
  const Folder& inner() const { return *inner_; }

 private:
  FolderPtr inner_;
};

}  // namespace stfs
