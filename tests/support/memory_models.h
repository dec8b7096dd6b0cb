// Small models in a MemoryFolder, and what loading them shows.
#pragma once

#include "catalog/load.h"
#include "support/memory_folder.h"

namespace stfs::test {

using Strings = std::vector<std::string>;

// A safetensors file with one byte for each name.
inline MemoryFile weights(const Strings& names) {
  std::string header = "{";
  for (size_t i = 0; i < names.size(); ++i) {
    header += fmt::format(R"({}"{}":{{"dtype":"U8","shape":[1],"data_offsets":[{},{}]}})",
                          i == 0 ? "" : ",", names[i], i, i + 1);
  }
  header += '}';
  std::string bytes;
  append_bytes<uint64_t>(bytes, header.size());
  return {bytes.append(header).append(names.size(), 'x')};
}

inline MemoryFile index_of(const std::map<std::string, std::string>& shard_of_tensor) {
  std::string members;
  for (const auto& [tensor, shard] : shard_of_tensor) {
    members += fmt::format(R"({}"{}":"{}")", members.empty() ? "" : ",", tensor, shard);
  }
  return {R"({"weight_map":{)" + members + "}}"};
}

inline const MemoryFile file_a = weights({"a"});
inline const MemoryFile file_b = weights({"b"});

inline Catalog load_folder(MemoryFiles files, const ReadOptions& options = {}) {
  return load_catalog(Location{std::make_shared<MemoryFolder>(std::move(files))}, options);
}

// "NAME in FILE" for each tensor.
inline Strings shown(const Catalog& catalog) {
  Strings lines;
  for (const Entry& entry : catalog.entries) {
    lines.push_back(fmt::format("{} in {}", catalog.full_name(entry),
                                entry.source().path().substr(catalog.path.size() + 1)));
  }
  return lines;
}

inline Strings findings_of(const Catalog& catalog, Severity severity = Severity::warning) {
  Strings texts;
  for (const Finding& finding : catalog.findings) {
    if (finding.severity == severity) texts.push_back(finding.text);
  }
  return texts;
}

}  // namespace stfs::test
