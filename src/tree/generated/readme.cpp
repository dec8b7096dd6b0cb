#include "tree/generated/generated.h"

#include <fmt/core.h>

#include "base/text.h"
#include "base/unicode.h"
#include "catalog/adapters/keys.h"
#include "view/grammar.h"

namespace stfs {
namespace {

struct Example {
  std::string path;
  size_t rank;
};

// The largest matrix of real numbers, or failing that any such array, with a name fit to print.
std::optional<Example> choose_example(const Model& model) {
  constexpr size_t longest_name = 200;
  std::optional<Example> best;
  std::pair<bool, uint64_t> best_merit;
  for (uint32_t i = 0; i < model.catalog.size(); ++i) {
    const Entry& entry = model.catalog[i];
    const std::pair merit(entry.shape().size() == 2, entry.bytes());
    if (entry.shape().empty() || merit.second == 0 || (best && merit <= best_merit)) continue;
    if (kind_of(entry.dtype()) == DtypeKind::complex || !entry.why_no_values().empty()) continue;
    std::string path = model.hierarchy.path_of_tensor(i);
    if (path.size() > longest_name || printable(path) != path) continue;
    if (is_packed(entry.dtype())) path += ".f32";
    best = {path.starts_with('-') ? "./" + path : path, entry.shape().size()};
    best_merit = merit;
  }
  return best;
}

std::string corner_of(const Example& example) {
  const size_t rank = example.rank;
  return example.path + (rank == 1 ? "[:4]" : rank == 2 ? "[:3,:4]" : "[:1,...,:3,:4]") + ".txt";
}

std::string commands_for(const Example& example) {
  std::string text;
  const auto add = [&](std::string_view purpose, std::string_view before, std::string_view suffix,
                       std::string_view after = "") {
    text += fmt::format("  {:<22}{} {}{}\n", purpose, before,
                        shell_word(example.path + std::string(suffix)), after);
  };
  add("shape and dtype", "getfattr -d", "");
  add("a corner, as text", "cat", corner_of(example).substr(example.path.size()));
  add("row 0, as float32", "od -f -N32", "[0].f32");
  add("NaNs, range, mean", "cat", ".stats");
  add("digest", "cat", ".sha256");
  add("for numpy.load", "cp", "[0and-1].npy", " ~/rows.npy");
  add("for Fortran", "cp", ".T.f64.rec", " ~/array.rec");
  add("each column's peak", "cat", ".T.amax.txt");
  add("a figure", "cp", ".svg", " ~/figure.svg");
  return text;
}

// Empty unless the model is an adapter.
std::string merging_hint(const Catalog& catalog) {
  if (!is_adapter(catalog)) return "";
  return fmt::format("This is an adapter. To merge it: safetensors-fs export BASE merged/ -o {}\n",
                     printable(shell_word("lora=" + catalog.path)));
}

std::string plain_options_of(const Catalog& catalog) {
  if (catalog.plain_options.empty()) return "";
  std::string text =
      "\nThese options give the tensors of like=, but not its order, its side files or what fill= "
      "takes:\n";
  for (const std::string& option : catalog.plain_options)
    text += fmt::format("  -o {}\n", printable(shell_word(option)));
  return text;
}

}  // namespace

std::optional<std::string> example_slice(const Model& model) {
  const std::optional<Example> example = choose_example(model);
  return example ? std::optional(corner_of(*example)) : std::nullopt;
}

std::string readme_text(const Model& model, const GeneratedFiles& files) {
  const auto export_line = [&](const char* purpose, const char* format, const char* copy) {
    const bool is_refused = std::ranges::any_of(files, [&](const GeneratedFile& file) {
      return !file.refusal.empty() &&
             file.path.starts_with(fmt::format(".virtual/export/{}/", format));
    });
    if (is_refused)
      return fmt::format("  {:<22}ls .export/{}  # OMITTED.txt says why not\n", purpose, format);
    return fmt::format("  {:<22}cp -r .export/{} ~/{}\n", purpose, format, copy);
  };
  const std::optional<Example> example = choose_example(model);
  const std::string hint = model.dequantise_hint();
  return fmt::format(
      R"({}: {}
{}Each file is one tensor: row-major, little-endian, with no header. In the top folder, try:

  every tensor          cat .model/tensors.txt
  which one has a NaN   cat .reports/stats.txt
  check them all        sha256sum --quiet -c .reports/SHA256SUMS
{}{}{}
Add steps, then a format, to any tensor's name. Such a file is not listed, but it opens.
{}
.slices/NAME/ lists the rows, and takes an index without brackets or quotes: 0:8,::2.T.npy
`safetensors-fs cat SOURCE NAME` says what is wrong with a name. More: man 7 safetensors-fs-views
{})",
      printable(model.catalog.path), model.totals.summary(),
      hint.empty() ? merging_hint(model.catalog) : hint + '\n',
      export_line("as one safetensors", "safetensors", "merged"),
      export_line("as one PyTorch file", "pytorch", "merged-bin"),
      example ? commands_for(*example) : "", grammar_summary(), plain_options_of(model.catalog));
}

}  // namespace stfs
