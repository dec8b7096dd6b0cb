// Models in memory with real values, and what the options make of them.
#pragma once

#include "base/text.h"
#include "catalog/edits.h"
#include "options/table.h"
#include "support/memory_models.h"
#include "support/stored_array.h"
#include "view/tensor_content.h"

namespace stfs::test {

struct TensorToSave {
  std::string name;
  std::string dtype;
  Shape shape;
  std::string bytes;
};

inline MemoryFile safetensors_of(const std::vector<TensorToSave>& tensors) {
  std::string header;
  std::string data;
  for (const auto& [name, dtype, shape, bytes] : tensors) {
    header += fmt::format(R"({}"{}":{{"dtype":"{}","shape":{},"data_offsets":[{},{}]}})",
                          header.empty() ? "{" : ",", name, dtype, bracketed(shape), data.size(),
                          data.size() + bytes.size());
    data += bytes;
  }
  std::string file;
  append_bytes<uint64_t>(file, header.size() + 1);
  return {file + header + '}' + data};
}

inline Catalog edited(const MemoryFiles& files, const std::string& options) {
  const TreeOptions parsed = parse_tree_options({&options, 1});
  return apply_edits(load_folder(files, parsed.read), parsed.edit);
}

inline Strings names_of(const Catalog& catalog) {
  Strings names;
  for (const Entry& entry : catalog.entries) names.push_back(catalog.full_name(entry));
  return names;
}

inline std::vector<double> values_of(const Entry& entry) {
  Tensor tensor = entry.tensor();
  tensor.convert_to(Dtype::f64);
  std::vector<double> values(entry.count());
  TensorContent(tensor).read(0, std::as_writable_bytes(std::span(values)));
  return values;
}

}  // namespace stfs::test
