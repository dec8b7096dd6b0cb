// A folder that holds a model, wherever it lies. The rules that choose a model's files see nothing
// else, so they serve a disk, a server and a test's folder in memory alike.
//
// A `name` is a relative path without "..". Every call is safe from any thread.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "io/source.h"

namespace stfs {

class Folder;
using FolderPtr = std::shared_ptr<const Folder>;

class Folder {
 public:
  // What a name leads to, once links are followed. `other` includes what cannot be examined.
  enum class Kind { missing, file, folder, other };

  struct Item {
    std::string name;
    Kind kind;
    bool is_link = false;
    uint64_t size = 0;
    // The same for every name that leads to one file or folder. Nothing where there are no links.
    std::optional<std::pair<uint64_t, uint64_t>> identity;
    bool is_whiteout = false;  // By which overlayfs records that a file was removed.
  };

  explicit Folder(std::string path) : path_(std::move(path)) {}
  Folder(const Folder&) = delete;
  Folder& operator=(const Folder&) = delete;
  virtual ~Folder() = default;

  // What messages call the folder, and the things in it.
  const std::string& path() const { return path_; }
  std::string path_of(std::string_view name) const {
    return (path_ == "/" ? path_ : path_ + '/') + std::string(name);
  }

  // Up to `most` items, in no order. If it fails, the message is the bare cause, such as
  // "Permission denied". Listing a private folder makes the model private (io/opener.h).
  virtual std::vector<Item> list(size_t most) const = 0;

  // The same, but the model stays public. So the caller may show a name only after it has tried to
  // open that file, or has asked `is_shareable`.
  virtual std::vector<Item> survey(size_t most) const { return list(most); }

  virtual Item examine(std::string_view name) const = 0;  // "." is the folder itself.
  Kind kind_of(std::string_view name) const { return examine(name).kind; }
  bool has(std::string_view name) const { return kind_of(name) != Kind::missing; }

  // A file's extended attributes whose names start with "user." or "trusted.overlay.". None if they
  // cannot be read.
  using Attributes = std::map<std::string, std::string, std::less<>>;
  virtual Attributes attributes(std::string_view /*name*/) const { return {}; }

  virtual bool is_remote() const { return false; }  // As in `Source::is_remote`.

  // It never fails: a subfolder that is not there fails when it is used.
  virtual FolderPtr subfolder(std::string_view name) const = 0;

  // Whether everyone who is shown `weights` may be shown the names in this folder too.
  virtual bool is_shareable(std::span<const Source* const> weights) const = 0;

  // Opens a file that makes up the model, and so decides who may read the mount.
  virtual SourcePtr open(std::string_view name) const = 0;

  // Opens a file that is only to come along with `weights`. Gives null unless everyone who is shown
  // the weights may be shown this file too.
  virtual SourcePtr open_if_shareable(std::string_view name,
                                      std::span<const Source* const> weights) const = 0;

 private:
  std::string path_;
};

// Makes a `name` of a path that the file `named_in` gives. One that leaves the folder is Damage.
std::string clean_relative_path(std::string_view path, std::string_view named_in);
[[noreturn]] void refuse_path(std::string_view path, std::string_view named_in);

// Where a SOURCE lies.
struct Location {
  FolderPtr folder;  // SOURCE itself, or the folder that holds it.
  SourcePtr file;    // Null if SOURCE is a folder.
};

}  // namespace stfs
