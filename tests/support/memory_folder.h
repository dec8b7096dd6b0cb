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

// By path below the top. A folder is there if a file is below it, and is private if it is
// called "private".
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

  std::vector<Item> list(size_t most) const override {
    std::set<std::string, std::greater<>> names;  // Backwards, since callers must sort.
    for (const auto& [name, file] : files_) names.insert(name.substr(0, name.find('/')));
    std::vector<Item> items;
    for (const std::string& name : names) {
      if (items.size() < most) items.push_back(examine(name));
    }
    return items;
  }

  Item examine(std::string_view name) const override {
    const std::string key(name);
    if (files_.contains(key)) return {key, Kind::file, false, files_.at(key).bytes.size()};
    return {key, name != "." && files_below(name).empty() ? Kind::missing : Kind::folder};
  }

  FolderPtr subfolder(std::string_view name) const override {
    return std::make_shared<MemoryFolder>(files_below(name), path_of(name));
  }

  bool is_shareable(std::span<const Source* const> /*weights*/) const override {
    return !path().ends_with("private");
  }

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
    for (auto i = files_.lower_bound(prefix); i != files_.end() && i->first.starts_with(prefix);
         ++i) {
      below[i->first.substr(prefix.size())] = i->second;
    }
    return below;
  }

  MemoryFiles files_;
};

}  // namespace stfs::test
