// For shard=source: which of the source's own files an export can hold as they are.
#pragma once

#include "export/parts.h"

namespace stfs {

// The files of the source, each with the part's tensors that have their place in it, in the order
// of the source. A file that has lost all its tensors is left out. Fails with EINVAL for a
// distributed checkpoint.
using SourceShards = std::vector<std::pair<const WeightFile*, std::vector<uint32_t>>>;
SourceShards group_by_source_file(const ExportPart& part);

// Whether these are all of the file's tensors, as it stores them.
bool is_unchanged(const Catalog& catalog, const WeightFile& file,
                  std::span<const uint32_t> tensors);

// From the folder of its component.
std::string relative_name(const Catalog& catalog, const WeightFile& file);

// The text of the component's own index, if it is as true as `made`.
std::optional<std::string> own_index_if_true(const Component& component, const std::string& made,
                                             bool are_files_unchanged);

ContentPtr make_copy(const Source& source);

}  // namespace stfs
