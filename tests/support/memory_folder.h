// A Folder and its Sources in memory.
#pragma once

#include <algorithm>
#include <map>
#include <set>

#include "base/error.h"
#include "io/folder.h"

namespace stfs::test {

struct MemoryFile {
  std::string bytes;
  bool is_public = true;
  int read_error = 0;
};

// By path below the top. A folder is there if a file is below it.
using MemoryFiles = std::map<std::string, MemoryFile>;

class MemorySource final : public Source {
 public:
  MemorySource(std::string name, MemoryFile file)
      : Source(std::move(name)), file_(std::move(file)) {}

  uint64_t size() const override { return file_.bytes.size(); }
  timespec modified() const override { return {}; }
  bool is_public() const override { return file_.is_public; }
  void verify() const override {}

 private:
  void fetch(uint64_t offset, MutableBytes out) const override {
    if (file_.read_error != 0) fail(file_.read_error, "cannot read {}", path());
    std::ranges::copy(bytes_of(file_.bytes).subspan(offset, out.size()), out.begin());
  }

  MemoryFile file_;
};

class MemoryFolder final : public Folder {
 public:
  explicit MemoryFolder(MemoryFiles files, std::string name = "/m")
      : Folder(std::move(name)), files_(std::move(files)) {}

  std::vector<Item> list() const override {
    std::set<std::string, std::greater<>> names;  // Backwards, since callers must sort.
    for (const auto& [name, file] : files_) names.insert(name.substr(0, name.find('/')));
    std::vector<Item> items;
    items.reserve(names.size());
    for (const std::string& name : names) items.push_back({name, kind_of(name)});
    return items;
  }

  Kind kind_of(std::string_view name) const override {
    if (files_.contains(std::string(name))) return Kind::file;
    return files_below(name).empty() ? Kind::missing : Kind::folder;
  }

  FolderPtr subfolder(std::string_view name) const override {
    return std::make_shared<MemoryFolder>(files_below(name), path_of(name));
  }

  bool is_public() const override { return true; }

  SourcePtr open(std::string_view name) const override {
    if (kind_of(name) != Kind::file) fail(ENOENT, "cannot open {}", path_of(name));
    return std::make_unique<MemorySource>(path_of(name), files_.at(std::string(name)));
  }

  SourcePtr open_if_shareable(std::string_view name,
                              std::span<const Source* const> /*weights*/) const override {
    SourcePtr source = open(name);
    return source->is_public() ? std::move(source) : nullptr;
  }

 private:
  MemoryFiles files_below(std::string_view folder) const {
    const std::string prefix = std::string(folder) + '/';
    MemoryFiles below;
    for (const auto& [name, file] : files_) {
      if (name.starts_with(prefix)) below[name.substr(prefix.size())] = file;
    }
    return below;
  }

  MemoryFiles files_;
};

}  // namespace stfs::test
