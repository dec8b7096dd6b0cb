#include "tree/generated/generated.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"
#include "base/unicode.h"
#include "content/joined.h"
#include "json/writer.h"

namespace stfs {
namespace {

ContentPtr make_table(const Model& model) {
  const Catalog& catalog = model.catalog;
  constexpr size_t widest_aligned_shape = 32;
  size_t dtype_width = 5;
  size_t shape_width = 5;
  size_t bytes_width = 5;
  for (uint32_t i = 0; i < catalog.size(); ++i) {
    const size_t shape = bracketed(catalog[i].shape()).size();
    dtype_width = std::max(dtype_width, code_of(catalog[i].dtype()).size());
    shape_width = std::max(shape_width, std::min(shape, widest_aligned_shape));
    bytes_width = std::max(bytes_width, std::to_string(catalog[i].bytes()).size());
  }
  const auto row = [=](std::string_view dtype, std::string_view shape, std::string_view bytes,
                       std::string_view path) {
    return fmt::format("{:{}}  {:{}}  {:>{}}  {}\n", dtype, dtype_width, shape, shape_width, bytes,
                       bytes_width, path);
  };
  return make_lines(1 + catalog.size(), [=](size_t line) {
    if (line == 0) return row("dtype", "shape", "bytes", "path");
    const uint32_t i = model.hierarchy.tensors_in_order()[line - 1];
    return row(code_of(model.catalog[i].dtype()), bracketed(model.catalog[i].shape()),
               std::to_string(model.catalog[i].bytes()),
               printable(model.hierarchy.path_of_tensor(i)));
  });
}

ContentPtr make_json(const Model& model) {
  const size_t count = model.catalog.size();
  if (count == 0) return make_literal("[]\n");
  return make_lines(count, [=](size_t line) {
    const Catalog& catalog = model.catalog;
    const uint32_t i = model.hierarchy.tensors_in_order()[line];
    json::CompactWriter json;
    json.begin_object()
        .field("path", model.hierarchy.path_of_tensor(i))
        .field("name", catalog[i].name())
        .field("dtype", code_of(catalog[i].dtype()))
        .field("shape", catalog[i].shape())
        .field("bytes", catalog[i].bytes())
        .field("source", catalog[i].source().path())
        .field("offset", catalog[i].tensor().source_offset());
    if (!catalog[i].quantisation().empty()) json.field("quantization", catalog[i].quantisation());
    if (const std::optional<std::string_view> first = model.tied_to(i)) json.field("tied", *first);
    json.end_object();
    return (line == 0 ? "[\n" : "") + json.take() + (line + 1 < count ? ",\n" : "\n]\n");
  });
}

ContentPtr make_metadata(const Model& model) {
  json::IndentedWriter json;
  json.begin_object();
  for (const WeightFile& file : model.catalog.files) {
    json.key(file.source->path()).begin_object();
    const auto read_all = file.read_all_metadata;
    for (const auto& [key, value] : read_all != nullptr ? read_all(*file.source) : file.metadata)
      json.field(key, value);
    json.end_object();
  }
  return make_literal(json.end_object().take() + '\n');
}

ContentPtr make_warnings(const Model& model) {
  const std::vector<const Finding*> findings = shareable_findings(model.catalog.findings);
  return make_lines(findings.size(), [findings](size_t line) {
    return printable(findings[line]->as_warning()) + '\n';
  });
}

}  // namespace

// The analyser loses track of a std::function that is moved into a vector.
// NOLINTBEGIN(clang-analyzer-cplusplus.NewDeleteLeaks)
void add_model_files(const Model& model, GeneratedFiles& files) {
  const auto add = [&](const char* path, ContentPtr (*make)(const Model&)) {
    files.push_back({path, made_once([=] { return make(model); })});
  };
  files.push_back(
      {".model/README", made_once([&] { return make_literal(readme_text(model, files)); })});
  add(".model/metadata.json", make_metadata);
  add(".model/tensors.json", make_json);
  add(".model/tensors.txt", make_table);
  add(".model/warnings.txt", make_warnings);
}
// NOLINTEND(clang-analyzer-cplusplus.NewDeleteLeaks)

}  // namespace stfs
