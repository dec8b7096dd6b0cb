// Files that each hold one tensor: NAME.npy, or raw bytes with `user.shape` and `user.dtype`.
#pragma once

#include "base/text.h"
#include "format/budget.h"
#include "format/weight_file.h"
#include "io/folder.h"

namespace stfs {

struct LooseFile {
  std::string path;  // Relative to the top folder.
  Folder::Kind kind;
  Folder::Attributes attributes;
  // In the upper folder of an overlay: what was removed, or is a folder that was made anew.
  enum class Removal : uint8_t { none, whiteout, opaque } removal = Removal::none;

  std::string_view name() const { return after_last('/', path); }
  std::string_view attribute(std::string_view key) const;  // Empty if it has none.

  // A mount gives its .npy views attributes too, with the tensor's own name among them.
  bool is_npy() const;
  bool has_overlay_mark(std::string_view name) const;  // Such as "opaque".
  std::optional<bool> is_big_endian()
      const;  // By user.byteorder, which is Damage if it is unknown.
  bool is_described() const {
    return attributes.contains("user.shape") && attributes.contains("user.dtype");
  }
};

struct LooseListing {
  std::vector<LooseFile> files;  // In natural order.
  std::vector<LooseFile> removals;
  std::vector<std::string> errors;  // A sentence for each folder that could not be listed.
  bool has_stopped_early = false;   // At `max_loose_files`.
};

// Every file below `top`, loose or not. Names with a leading dot are passed over.
LooseListing list_files_below(const FolderPtr& top);

// Throws Damage unless it is a regular file.
SourcePtr open_loose_file(const Folder& top, const LooseFile& file);

struct LooseName {
  std::string folder;  // Relative to the top. It stands for the component.
  std::string name;
};

LooseName name_of(const LooseFile& file);

// The values of user.shape and user.dtype. The mount writes "[3,4]"; people also write "(3, 4)".
std::optional<Shape> parse_shape(std::string_view text);
std::optional<Dtype> parse_dtype(std::string_view text);

// Reads a file that `is_described` and not `is_npy`. The result's one tensor has no name yet.
WeightFile read_raw_file(SourcePtr source, const LooseFile& loose);

// A file without a format, for the caller to fill in.
WeightFile raw_file(SourcePtr source);

}  // namespace stfs
