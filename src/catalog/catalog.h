// A model as a list of named tensors. Loading makes a catalog from files, each edit
// (catalog/edits.h) makes one catalog from another, and a Tree shows the result. Past this point,
// nothing knows a file format. `find_ties` tells which names show the same tensor.
#pragma once

#include <list>
#include <map>
#include <set>

#include "catalog/entry.h"
#include "catalog/options.h"
#include "discover/folder_rules.h"

namespace stfs {

struct Totals {
  uint64_t tensors = 0;
  uint64_t elements = 0;  // These two saturate at `max_size`.
  uint64_t bytes = 0;

  std::string summary() const;  // "76 tensors, 81.9M parameters, 312.5 MiB"
};

// A setting of a component's config.json that an edit has made untrue.
struct ConfigChange {
  uint16_t component;
  std::vector<std::string> keys;  // Those that lead to it.
  std::string value;              // The true one, as JSON.
};

struct Catalog {
  std::string path;  // The file, index or folder that was asked for.
  FolderPtr folder;  // Null unless a folder was asked for.
  ReadOptions options;
  std::vector<WeightFile> files;
  std::vector<Component> components;
  std::vector<Entry> entries;     // No name is repeated within a component.
  std::span<const Entry> stored;  // The entries before any edit; empty unless some may be codes.
  std::vector<Entry> joined;      // Those that were loaded from pieces, before any edit.
  std::list<Derived> derived;     // Owns what the derived entries point to.
  Arena arena;                    // For new names, and the inputs of derived entries.
  std::vector<Catalog> patches;   // Adapters and partners too. Derived entries point into them.
  std::vector<Finding> findings;
  // The paths of the weight files that the catalog accounts for: the chosen files, their twins, and
  // links to either.
  std::set<std::string> weight_paths;
  // The entries that the edits took out. Their data is never read, so its checksums need not hold.
  std::vector<Entry> filtered_out;
  std::vector<Entry> replaced;  // By a patch, or by a view of only some elements.
  std::vector<ConfigChange> config_changes;
  // Pairs that like= has taken for one tensor. An export is wrong unless their values are equal.
  std::vector<std::pair<Entry, Entry>> dropped_as_tied;
  std::vector<std::string> plain_options;  // That would do what like= has done.
  std::vector<FolderPtr>
      adapter_folders;  // The last that has a tokenizer gives the export its own.
  timespec edited_at{};

  // Whether everyone could read every file that the catalog was made from.
  bool is_public() const { return options.opener->is_public(); }

  // A tensor is known by its position.
  uint32_t size() const { return entries.size(); }
  const Entry& operator[](uint32_t position) const { return entries[position]; }

  // Makes `entry` show what an edit has made, under the same name.
  void derive(Entry& entry, Derived made);

  std::vector<const WeightFile*> files_and_patches() const;

  std::span<const WeightFile> files_of(const Component& component) const {
    return std::span(files).subspan(component.first_file, component.file_count);
  }

  uint16_t component_of(const WeightFile& file) const;  // One of `files`.

  const std::string& component_path(const Entry& entry) const {
    return components[entry.component()].path;
  }

  // The name, after "COMPONENT/" if it has one.
  std::string full_name(const Entry& entry) const;

  bool is_dequantised() const {
    return std::ranges::any_of(
        components, [](const Component& each) { return each.dequantised_to.has_value(); });
  }

  // A sentence for each reason why some tensors have bytes but no values.
  std::vector<std::string> unknown_values() const;

  // "; did you mean 'a'?" with the nearest full names, or nothing.
  std::string suggest_name(std::string_view typed) const;

  Totals add_up() const;
  std::vector<const Source*> sources() const;
  timespec modified() const;  // Of the newest file.

  // An edited or renamed tensor is new, so that rsync does not keep an older copy of the same size.
  timespec modified(const Entry& entry) const {
    return entry.is_edited() || entry.is_renamed() ? edited_at : entry.source().modified();
  }
};

// For tensors that have several names, as a language model's embedding and its head often do: maps
// the position of each later name to that of the first, in the order of the source.
using Ties = std::map<uint32_t, uint32_t>;

// Reads no data, so equal values that are stored twice are not tied.
Ties find_ties(const Catalog& catalog);

}  // namespace stfs
