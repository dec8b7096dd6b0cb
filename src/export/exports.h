// A catalog in each format, as folders that the usual loaders open.
//
//   side_files.h   finds the files of the model's folder that come along
//   parts.h        divides the tensors into what a loader takes for one model
//   weights.h      cuts each part into shards
//   source_files.h keeps the source's own shards instead
//   config.h       keeps the config true
//
// The result is virtual files. A mount shows them, and staged_folder.h puts them on a disk.
#pragma once

#include "catalog/catalog.h"
#include "content/generated_file.h"
#include "export/side_files.h"

namespace stfs {

// The file that says what an export lacks.
inline constexpr std::string_view omissions_name = "OMITTED.txt";

struct ExportOptions {
  std::optional<uint64_t> shard_size;
  bool keeps_source_files = false;  // As shard=source asks.
  bool tied_once = false;
  std::vector<std::pair<std::string, std::string>> metadata;  // An empty value removes the key.
  bool force = false;  // Allows an export that would be refused. It changes no byte of one.

  bool has_shards() const { return shard_size || keeps_source_files; }
  bool is_empty() const { return !has_shards() && !tied_once && metadata.empty(); }
};

// What is exported. It outlives the files.
struct Exportable {
  const Catalog& catalog;
  const Totals& totals;
  const Lazy<Ties>& ties;
  const SideFiles& side;
  const ExportOptions& options;
  std::optional<Dtype> dtype;  // That of dtype=.
};

// Adds a folder below `root` for each format.
void add_exports(const Exportable& model, const std::string& root, GeneratedFiles& files);

}  // namespace stfs
