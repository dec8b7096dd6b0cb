// A Folder of this machine, with the rules that keep root's mounts from giving files away.
#pragma once

#include "io/folder.h"

namespace stfs {

class LocalFolder final : public Folder {
 public:
  LocalFolder(std::string absolute_path, IoMode io) : Folder(std::move(absolute_path)), io_(io) {}

  std::vector<Item> list(size_t most) const override;
  Item examine(std::string_view name) const override;
  Attributes attributes(std::string_view name) const override;
  FolderPtr subfolder(std::string_view name) const override;
  bool is_shareable(std::span<const Source* const> weights) const override;
  SourcePtr open(std::string_view name) const override;
  SourcePtr open_if_shareable(std::string_view name,
                              std::span<const Source* const> weights) const override;

 private:
  IoMode io_;
};

}  // namespace stfs
