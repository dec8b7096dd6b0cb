#include "base/checked.h"
#include "base/text.h"
#include "cli/commands/checksums.h"
#include "cli/commands/commands.h"
#include "cli/commands/inspection.h"
#include "cli/commands/paths.h"
#include "cli/terminal/progress_bar.h"
#include "discover/file_name.h"
#include "export/exports.h"
#include "export/staged_folder.h"
#include "format/formats.h"

namespace stfs {
namespace {

const WeightFormat& format_named(std::string_view name) {
  std::string known;
  for (const WeightFormat& format : weight_formats()) {
    if (!format.writer) continue;
    if (format.name == name) return format;
    known.append(known.empty() ? "" : " or ").append(format.name);
  }
  fail(EINVAL, "--format should be {}, not {}", known, quote(name));
}

std::vector<FileToWrite> open_export(const Tree& tree, const WeightFormat& format) {
  const std::string root = fmt::format(".export/{}/", format.name);
  std::vector<FileToWrite> files;
  for (const std::string& path : files_below(tree, root)) {
    const std::string name = path.substr(root.size());
    try {
      files.push_back({name, tree.open(Tree::root, path).content});
    } catch (const Error& error) {
      fail(error.code(), "cannot export {}: {}", name, error.what());
    }
  }
  return files;
}

// Weights come last, and their indexes after them, so that a half-published folder does not load.
std::vector<std::string> names_at_top(std::span<const FileToWrite> files) {
  std::set<std::string> unique;
  for (const FileToWrite& file : files) unique.insert(*file.path.begin());
  std::vector<std::string> names(unique.begin(), unique.end());
  std::ranges::stable_sort(names, {}, [](const std::string& name) {
    const std::optional<FileName> weights = classify(name, "");
    return std::pair(weights.has_value(), weights && weights->is_index);
  });
  return names;
}

std::vector<const Catalog*> catalogs_of(const Model& model) {
  std::vector<const Catalog*> catalogs{&model.catalog};
  for (const Companion& companion : model.side.companions)
    catalogs.push_back(companion.catalog.get());
  return catalogs;
}

void refuse_damage(const Streams& streams, std::span<const std::string> damage, bool force) {
  if (damage.empty()) return;
  for (const std::string& text : force ? damage : damage.subspan(1)) streams.warn(text);
  if (!force) fail(EIO, "nothing was exported (-o force would do it), since {}", damage.front());
}

}  // namespace

int run_export(const Streams& streams, const Operand& model, const std::string& folder,
               std::string_view format_name) {
  const WeightFormat& format = format_named(format_name);
  if (folder.empty()) fail(EINVAL, "the folder's name is empty");
  if (folder.find("://") != folder.npos)
    fail(EINVAL, "{} is an address, but an export goes into a folder; upload that afterwards",
         folder);
  require_missing_or_empty(folder);
  const Tree tree = model.load_verified(streams);
  const SideFiles& side = tree.model().side;
  const ExportOptions& options = tree.model().options.exports;
  streams.warn_about(side.findings_with(tree.catalog()));
  for (const std::string& omission : side.omissions) streams.warn("leaving out " + omission);
  if (!format.writer->has_metadata && !options.metadata.empty()) {
    streams.warn(
        fmt::format("metadata= changes nothing, as the {} format holds none", format.name));
  }
  const std::vector<FileToWrite> files = open_export(tree, format);

  // As a copy from the mount would be, the export of a private model is private.
  const mode_t mode = tree.catalog().is_public() ? 0777 : 0700;
  StagedFolder staged(folder, mode, names_at_top(files));
  Verifier verifier;
  for (const Catalog* catalog : catalogs_of(tree.model())) verifier.add_what_is_read(*catalog);
  for (const SideFile& file : side.files) verifier.add_side_file(*file.source);
  verifier.start();
  uint64_t bytes = 0;
  for (const FileToWrite& file : files)
    bytes = checked_add(bytes, file.content->size()).value_or(max_size);
  {
    ProgressBar progress(streams.messages, bytes);
    write_files(files, staged, mode, [&](uint64_t written) { progress.advance(written); });
  }
  for (const Catalog* catalog : catalogs_of(tree.model()))
    streams.warn_about(find_lost_values(*catalog, streams.messages));
  refuse_damage(streams, verifier.finish(streams.messages).damage, options.force);
  staged.publish();

  for (const FileToWrite& file : files) {
    if (file.path.filename() != omissions_name) continue;
    streams.warn(fmt::format("the export lacks something; see {}", (folder / file.path).string()));
  }
  if (streams.out.terminal()) {
    streams.out.write_remark(
        Style::green, "exported",
        fmt::format("{}, {}, in {}", plural(files.size(), "file"), human_bytes(bytes), folder));
  }
  return status_fine;
}

}  // namespace stfs
