#include "tree/tree.h"

#include <linux/limits.h>

#include <algorithm>

#include "base/error.h"
#include "base/file_names.h"
#include "base/text.h"
#include "catalog/edits.h"
#include "catalog/load.h"
#include "export/exports.h"

namespace stfs {
namespace {

// Not listed, and reached through links, so that a walk of the mount meets each tensor once.
constexpr std::string_view virtual_name = ".virtual";
constexpr uint64_t dot_entries = 2;

bool is_generated_name(std::string_view name) {
  return name.starts_with('.');
}

uint32_t link_count(uint64_t subfolders) {
  return dot_entries + subfolders;
}

}  // namespace

Tree::Tree(const std::string& source, const TreeOptions& options)
    : Tree(apply_edits(load_catalog(source, options.read), options.edit), options) {}

Tree::Tree(Catalog catalog, TreeOptions options)
    : catalog_(std::move(catalog)),
      options_(std::move(options)),
      totals_(catalog_.add_up()),
      hierarchy_(catalog_, options_.nested),
      tensors_at_top_(hierarchy_.counts(Hierarchy::root)),
      modified_(options_.shapes_exports() ? catalog_.edited_at : catalog_.modified()),
      root_attributes_([this] { return metadata_attributes(catalog_); }) {
  add_model_files(model_, generated_);
  add_reports(model_, generated_);
  add_exports({catalog_, totals_, ties_, side_, options_.exports, options_.edit.dtype},
              ".virtual/export", generated_);
  for (uint32_t i = 0; i < generated_.size(); ++i) {
    hierarchy_.add(generated_[i].path, NodeKind::generated, i);
  }
  hierarchy_.add(".virtual/slices", NodeKind::slices);
  hierarchy_.add(".slices", NodeKind::link);
  hierarchy_.add(".reports", NodeKind::link);
  hierarchy_.add(".export", NodeKind::link);
  virtual_folder_ = hierarchy_.find(Hierarchy::root, virtual_name).value();
}

// Odd inodes are nodes, and even ones their mirrors under `.slices`.
Inode Tree::inode_of(const Place& place) {
  return root + 2 * Inode{place.node} + (place.in_slices ? 1 : 0);
}

Tree::Place Tree::locate(Inode inode) const {
  if (ViewTable::is_view(inode)) {
    const ViewTable::Key key = views_.find(inode);
    return step(locate(key.folder), key.name);
  }
  const uint64_t node = (inode - root) / 2;
  if (node >= hierarchy_.size()) fail(ESTALE, "there is no inode {}", inode);
  return {static_cast<NodeId>(node), inode % 2 == 0};
}

Tree::Place Tree::child_place(const Place& folder, NodeId child) const {
  if (hierarchy_[child].kind == NodeKind::slices) return {Hierarchy::root, true};
  return {child, folder.in_slices};
}

Tree::Place Tree::parent_place(const Place& folder) const {
  if (folder.in_slices && folder.node == Hierarchy::root) return {virtual_folder_};
  return {hierarchy_[folder.node].parent, folder.in_slices};
}

Tree::Place Tree::step(const Place& folder, std::string_view name, ListReader* lists) const {
  if (type_of(folder) != FileType::folder) {
    fail(ENOTDIR, "{} is not a folder", quote(hierarchy_[folder.node].name));
  }
  if (name.size() > max_name_length && lists == nullptr) {
    fail(ENAMETOOLONG, "a name has at most {} bytes, not {}", max_name_length, name.size());
  }
  const Node& node = hierarchy_[folder.node];
  if (node.kind == NodeKind::tensor) {
    return {folder.node, false, make_view(catalog_, node.item, bracket_leading_index(name), lists)};
  }
  if (!folder.in_slices || !is_generated_name(name)) {
    if (const auto child = hierarchy_.find(folder.node, name)) return child_place(folder, *child);
  }
  const auto parts =
      folder.in_slices ? std::nullopt : split_view_name(hierarchy_, folder.node, name);
  if (!parts) fail(ENOENT, "there is no tensor or file {}", quote(name));
  return {folder.node, false, make_view(catalog_, parts->tensor, parts->suffix, lists)};
}

FileType Tree::type_of(const Place& place) const {
  if (place.view) return FileType::file;
  const NodeKind kind = hierarchy_[place.node].kind;
  if (place.in_slices || kind == NodeKind::folder) return FileType::folder;
  return kind == NodeKind::link ? FileType::link : FileType::file;
}

Status Tree::status_of(const Place& place, Inode inode) const {
  Status status{.inode = inode, .type = type_of(place), .modified = modified_};
  const Node& node = hierarchy_[place.node];
  if (place.view) {
    status.size = render(*place.view, results_)->size();
    status.modified = place.view->modified;
  } else if (node.kind == NodeKind::tensor) {
    status.modified = catalog_.modified(catalog_[node.item]);
    status.size = place.in_slices ? 0 : catalog_[node.item].bytes();
    status.links = place.in_slices ? link_count(0) : 1;
  } else if (node.kind == NodeKind::generated) {
    status.size = generated_[node.item].open()->size();
  } else if (node.kind == NodeKind::link) {
    status.size = link_target(inode).size();
  } else if (!place.in_slices) {
    status.links = link_count(hierarchy_.counts(place.node).subfolders - (inode == root ? 1 : 0));
  } else {
    const bool is_top = place.node == Hierarchy::root;
    status.links = link_count((is_top ? tensors_at_top_ : hierarchy_.counts(place.node)).children);
  }
  return status;
}

Status Tree::lookup(Inode folder, std::string_view name) const {
  const Place place = step(locate(folder), name);
  Status status = status_of(place, inode_of(place));
  if (place.view) status.inode = views_.remember(folder, name);
  return status;
}

void Tree::forget(Inode inode, uint64_t lookups) const {
  if (ViewTable::is_view(inode)) views_.forget(inode, lookups);
}

Status Tree::status(Inode inode) const {
  return status_of(locate(inode), inode);
}

// The root's attributes may be megabytes, so they are kept and never copied. Any other inode's are
// put in `made`.
const Attributes& Tree::attributes(Inode inode, Attributes& made) const {
  if (inode == root) return root_attributes_.get();
  const Place place = locate(inode);
  const Node& node = hierarchy_[place.node];
  if (place.view) {
    made = attributes_of(*place.view);
  } else if (!place.in_slices && node.kind == NodeKind::tensor) {
    made = attributes_of(whole_view(catalog_, node.item));
    if (const std::string_view scheme = catalog_[node.item].quantisation(); !scheme.empty())
      made.push_back({"user.quantization", std::string(scheme)});
    if (const std::string_view adapters = catalog_[node.item].adapters(); !adapters.empty())
      made.push_back({"user.lora", std::string(adapters.substr(0, XATTR_SIZE_MAX))});
    const std::optional<std::string_view> first = model_.tied_to(node.item);
    if (first && first->size() <= XATTR_SIZE_MAX)
      made.push_back({"user.tied", std::string(*first)});
  }
  return made;
}

std::vector<std::string> Tree::listed_attributes(Inode inode) const {
  Attributes made;
  return names_to_list(attributes(inode, made));
}

std::optional<std::string> Tree::attribute(Inode inode, std::string_view name) const {
  Attributes made;
  const Attributes& all = attributes(inode, made);
  const auto found = std::ranges::find(all, name, &Attribute::name);
  return found == all.end() ? std::nullopt : std::optional(found->value);
}

std::string Tree::link_target(Inode inode) const {
  const Place place = locate(inode);
  if (type_of(place) != FileType::link) fail(EINVAL, "inode {} is not a link", inode);
  return fmt::format("{}/{}", virtual_name, hierarchy_[place.node].name.substr(1));
}

void Tree::list(Inode folder, uint64_t first, FunctionRef<bool(const ListedEntry&)> visit) const {
  const Place place = locate(folder);
  if (type_of(place) != FileType::folder) fail(ENOTDIR, "inode {} is not a folder", folder);
  if (first == 0 && !visit({".", folder, FileType::folder, false})) return;
  if (first <= 1 && !visit({"..", inode_of(parent_place(place)), FileType::folder, false})) return;
  first -= std::min(first, dot_entries);

  const Node& node = hierarchy_[place.node];
  if (node.kind == NodeKind::tensor) {
    const uint64_t rows = row_count(catalog_[node.item].tensor());
    for (uint64_t row = first; row < rows; ++row) {
      const std::string name = std::to_string(row);
      if (!visit({name, ViewTable::inode_for(folder, name), FileType::file, false})) return;
    }
    return;
  }

  // The root hides `.virtual`, and its mirror hides every name with a leading dot. Either way the
  // hidden names are neighbours in sorted order, so a listing can resume at any position at once.
  const std::span<const NodeId> children = hierarchy_.children(place.node);
  const auto position_of = [&](std::string_view name) -> size_t {
    const auto is_before = [&](NodeId child) { return natural_less(hierarchy_[child].name, name); };
    return std::partition_point(children.begin(), children.end(), is_before) - children.begin();
  };
  const bool is_top = place.node == Hierarchy::root;
  const size_t hidden_from = position_of(place.in_slices ? "." : virtual_name);
  const size_t hidden = !is_top           ? 0
                        : place.in_slices ? children.size() - tensors_at_top_.children
                                          : 1;
  for (uint64_t i = first; i < children.size() - hidden; ++i) {
    const NodeId child = children[i < hidden_from ? i : i + hidden];
    const Place entry = child_place(place, child);
    // A generated file's size can take a pass over the catalog, which a listing need not wait for.
    const bool has_status = hierarchy_[child].kind != NodeKind::generated;
    if (!visit({hierarchy_[child].name, inode_of(entry), type_of(entry), has_status})) return;
  }
}

OpenFile Tree::open_place(const Place& place) const {
  const Node& node = hierarchy_[place.node];
  if (type_of(place) != FileType::file) fail(EISDIR, "that is a folder, not a file");
  if (!place.view && node.kind == NodeKind::generated) {
    const GeneratedFile& generated = generated_[node.item];
    if (!generated.refusal.empty()) fail(EINVAL, "{}", generated.refusal);
    return {generated.open()};
  }
  View view = place.view ? *place.view : whole_view(catalog_, node.item);
  OpenFile file{render(view, results_), std::nullopt, turns_codes_into_numbers(view)};
  if (view.format == Format::raw) file.array = std::move(view.tensor);
  return file;
}

OpenFile Tree::open(Inode inode) const {
  return open_place(locate(inode));
}

Tree::Place Tree::walk(Place place, std::string_view path, ListReader* lists) const {
  for (const std::string_view name : split(path, '/')) {
    if (path.starts_with('/') || name == "..") {
      fail(EINVAL, "the path {} should be relative, without '..'", quote(path));
    }
    if (name.empty() || name == ".") continue;
    place = step(place, name, lists);
    if (type_of(place) == FileType::link) place = step({virtual_folder_}, name.substr(1));
  }
  return place;
}

OpenFile Tree::open(Inode folder, std::string_view path) const {
  return open_place(walk(locate(folder), path, nullptr));
}

// The slashes in w[@lists/ids.txt] belong to the list's path.
OpenFile Tree::open_typed(std::string_view path, ListReader& lists) const {
  const size_t list = path.find('@', path.find('['));
  if (list == path.npos) return open_place(walk(locate(root), path, &lists));
  const size_t name = path.rfind('/', list) + 1;
  return open_place(
      step(walk(locate(root), path.substr(0, name), &lists), path.substr(name), &lists));
}

}  // namespace stfs
