#include "catalog/loose/files.h"

#include <set>

#include "base/file_names.h"
#include "base/limits.h"
#include "base/text.h"
#include "format/npy/npy.h"
#include "view/grammar.h"

namespace stfs {
namespace {

class Lister {
 public:
  explicit Lister(LooseListing& listing) : listing_(listing) {}

  void list(const Folder& folder, const std::string& prefix) {
    const auto identity = folder.examine(".").identity;
    if (identity && !above_.insert(*identity).second) return;
    check_nesting(folder.path(), std::ranges::count(prefix, '/'));
    for (const Folder::Item& item : sorted_items(folder)) {
      // fuse-overlayfs writes this prefix where it may not make a device.
      const bool is_named_whiteout =
          item.name.starts_with(".wh.") && !item.name.starts_with(".wh..");
      const std::string name = is_named_whiteout ? item.name.substr(4) : item.name;
      if (name.starts_with('.') || name == "lost+found") continue;
      LooseFile file{prefix + name, item.kind, folder.attributes(item.name)};
      if (item.is_whiteout || is_named_whiteout) file.removal = LooseFile::Removal::whiteout;
      if (item.kind != Folder::Kind::folder) {
        (file.removal == LooseFile::Removal::none ? listing_.files : listing_.removals)
            .push_back(std::move(file));
        continue;
      }
      if (file.has_overlay_mark("opaque") || file.has_overlay_mark("redirect")) {
        file.removal = LooseFile::Removal::opaque;
        listing_.removals.push_back(std::move(file));
      }
      list(*folder.subfolder(name), prefix + name + '/');
    }
    if (identity) above_.erase(*identity);
  }

 private:
  std::vector<Folder::Item> sorted_items(const Folder& folder) {
    std::vector<Folder::Item> items;
    try {
      items = folder.list(names_left_ + 1);
    } catch (const Error& error) {
      listing_.errors.push_back(fmt::format("cannot list {}: {}", folder.path(), error.what()));
    }
    if (items.size() > names_left_) {
      listing_.has_stopped_early = true;
      items.resize(names_left_);
    }
    names_left_ -= items.size();
    std::ranges::sort(items, natural_less, &Folder::Item::name);
    return items;
  }

  LooseListing& listing_;
  std::set<std::pair<uint64_t, uint64_t>> above_;  // A link to one of these folders is a loop.
  size_t names_left_ = max_loose_files;
};

// What followed the tensor's name, if the file is the copy of a view.
ViewSpec view_that_was_copied(const LooseFile& file) {
  if (!file.attributes.contains("user.name")) return {};
  const std::string_view whole = file.attribute("user.name");
  for (const std::string_view own : {whole, after_last('.', whole)}) {
    const std::string start = file_name(own);
    if (file.name().starts_with(start) && is_view_suffix(file.name().substr(start.size())))
      return parse_view(file.name().substr(start.size()));
  }
  return {};
}

}  // namespace

std::optional<Shape> parse_shape(std::string_view text) {
  text = trim(text);
  if ((text.starts_with('[') && text.ends_with(']')) ||
      (text.starts_with('(') && text.ends_with(')')))
    text = trim(text.substr(1, text.size() - 2));
  if (text.empty()) return Shape();
  if (text.ends_with(',')) text.remove_suffix(1);
  Shape shape;
  for (const std::string_view item : split(text, ',')) {
    const std::optional<uint64_t> length = parse_size(trim(item));
    if (!length) return std::nullopt;
    shape.push_back(*length);
  }
  return shape;
}

std::optional<Dtype> parse_dtype(std::string_view text) {
  const std::string lower = lower_case(trim(text));
  for (size_t i = 0; i < dtype_count; ++i) {
    if (lower_case(code_of(static_cast<Dtype>(i))) == lower) return static_cast<Dtype>(i);
  }
  return conversion_target(lower);
}

std::string_view LooseFile::attribute(std::string_view key) const {
  const auto found = attributes.find(key);
  return found == attributes.end() ? std::string_view() : found->second;
}

bool LooseFile::has_overlay_mark(std::string_view name) const {
  return attributes.contains(fmt::format("trusted.overlay.{}", name)) ||
         attributes.contains(fmt::format("user.overlay.{}", name));
}

std::optional<bool> LooseFile::is_big_endian() const {
  if (!attributes.contains("user.byteorder")) return std::nullopt;
  const std::string order = lower_case(trim(attribute("user.byteorder")));
  if (order == "big" || order == "little") return order == "big";
  fail_damaged("{}: its user.byteorder should be big or little, not {}", path, quote(order));
}

bool LooseFile::is_npy() const {
  return npy_stem(name()) && !(is_described() && file_name(attribute("user.name")) == name());
}

LooseListing list_files_below(const FolderPtr& top) {
  LooseListing listing;
  Lister(listing).list(*top, "");
  return listing;
}

SourcePtr open_loose_file(const Folder& top, const LooseFile& file) {
  if (file.kind == Folder::Kind::file) return top.open(file.path);
  fail_damaged("{} {}", top.path_of(file.path),
               file.kind == Folder::Kind::missing ? "is a symlink that leads nowhere"
                                                  : "is not a regular file that can be read");
}

// The file's name counts, so that renaming a file renames its tensor. `user.name` only restores a
// name that was cut, or that layout=nested spread over folders.
LooseName name_of(const LooseFile& file) {
  std::vector<std::string_view> parts =
      split(file.is_npy() ? *npy_stem(file.path) : file.path, '/');
  if (parts.size() > 1 && parts.back() == self_name) parts.pop_back();
  const auto folder_above = [&](size_t count) {
    return std::string(file.path.data(),
                       std::max(parts[parts.size() - count].data() - 1, file.path.data()));
  };
  const std::string_view whole = file.attribute("user.name");
  for (const auto& pieces : {std::vector{whole}, split(whole, '.')}) {
    const auto is_spelled = [](std::string_view piece, std::string_view part) {
      return file_name(piece) == part;
    };
    if (pieces.size() <= parts.size() &&
        std::equal(pieces.rbegin(), pieces.rend(), parts.rbegin(), is_spelled))
      return {folder_above(pieces.size()), std::string(whole)};
  }
  return {folder_above(1), unescaped(parts.back())};
}

WeightFile raw_file(SourcePtr source) {
  static constexpr WeightFormat raw{"raw"};
  return {std::move(source), &raw};
}

WeightFile read_raw_file(SourcePtr source, const LooseFile& loose) {
  WeightFile file = raw_file(std::move(source));
  const std::string& path = file.source->path();
  const std::optional<Shape> shape = parse_shape(loose.attribute("user.shape"));
  if (!shape) {
    fail_damaged("{}: its user.shape should be like [3,4], not {}", path,
                 quote(loose.attribute("user.shape")));
  }
  const std::optional<Dtype> dtype = parse_dtype(loose.attribute("user.dtype"));
  if (!dtype) {
    fail_damaged("{}: its user.dtype should be a code such as F32, BF16 or I64, not {}", path,
                 quote(loose.attribute("user.dtype")));
  }
  const ViewSpec copied = view_that_was_copied(loose);
  if (copied.format != Format::raw) {
    fail_unsupported("{} is the copy of a view in a format, not a tensor's own bytes", path);
  }
  check_rank(path, loose.name(), shape->size());
  const std::optional<uint64_t> bytes = byte_count(*dtype, *shape);
  if (bytes != file.source->size()) {
    fail_damaged("{} has {}, but its attributes say {} {}, which takes {}", path,
                 plural(file.source->size(), "byte"), code_of(*dtype), bracketed(*shape),
                 bytes ? std::to_string(*bytes) : "no possible number");
  }
  file.tensors.push_back(
      {.storage = file.source.get(),
       .axes = file.arena.keep<uint64_t>(*shape).data(),
       .rank = static_cast<uint8_t>(shape->size()),
       .dtype = *dtype,
       .encoding = {.big_endian = loose.is_big_endian().value_or(copied.has<BigEndian>()) &&
                                  width_of(*dtype) > 1}});
  return file;
}

}  // namespace stfs
