#include "model/load.h"

#include "format/formats.h"
#include "model/folder_rules.h"
#include "model/merge.h"

namespace stfs {
namespace {

void load_file(Catalog& catalog, Location location, bool partial, Findings& findings) {
  if (is_json_text(*location.file)) {
    if (std::optional<ShardIndex> index = ShardIndex::read(*location.file)) {
      const Selection selection = select_by_index(location.folder, std::move(*index));
      return merge_selection(catalog, selection, partial, findings);
    }
  }
  WeightFile file = read_weight_file(std::move(location.file), partial);
  add_component(catalog, {"", location.folder}, {&file, 1});
}

}  // namespace

Catalog load_catalog(Location location, const ReadOptions& options) {
  Catalog catalog;
  Findings findings(catalog.findings, options.partial);
  if (location.file) {
    catalog.path = location.file->path();
    load_file(catalog, std::move(location), options.partial, findings);
  } else {
    catalog.path = location.folder->path();
    catalog.folder = location.folder;
    for (const Selection& selection : select_weights(catalog.folder, options, findings)) {
      merge_selection(catalog, selection, options.partial, findings);
    }
  }

  if (catalog.entries.empty() && findings.saw_damage()) {
    const auto first = std::ranges::find(catalog.findings, Severity::damage, &Finding::severity);
    fail_damaged("no tensor of {} is intact: {}", catalog.path, first->text);
  }
  if (catalog.files.empty()) {
    fail_damaged("{}: the index names no files; download it again", catalog.path);
  }
  return catalog;
}

}  // namespace stfs
