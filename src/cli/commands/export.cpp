#include <charconv>

#include "base/checked.h"
#include "base/text.h"
#include "cli/commands/checksums.h"
#include "cli/commands/commands.h"
#include "cli/commands/inspection.h"
#include "cli/commands/paths.h"
#include "cli/commands/replicas.h"
#include "cli/terminal/progress_bar.h"
#include "discover/weight_search.h"
#include "export/exports.h"
#include "export/shared_folder.h"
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

std::vector<std::string> names_at_top(std::span<const FileToWrite> files) {
  std::set<std::string> unique;
  for (const FileToWrite& file : files) unique.insert(*file.path.begin());
  std::vector<std::string> names(unique.begin(), unique.end());
  std::ranges::stable_sort(names, {}, publishing_order);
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

void refuse_name_of_a_file(const std::string& folder) {
  const std::string name(after_last('/', folder));
  const size_t dot = name.rfind('.');
  if (dot == name.npos || !as_weight_file({"model" + name.substr(dot), Folder::Kind::file}, ""))
    return;
  fail(EINVAL,
       "{} is named like a file of weights, but export writes a folder, of safetensors or with "
       "--format pytorch of PyTorch's files{}; choose another name, or end this one with a slash",
       folder, lower_case(name).ends_with(".gguf") ? ", and never GGUF" : "");
}

Share parse_part(std::string_view text) {
  Share share{};
  const char* const of = std::from_chars(text.begin(), text.end(), share.number).ptr;
  const bool has_of = of != text.begin() && std::string_view(of, text.end()).starts_with("of");
  const bool is_read = has_of && of + 2 != text.end() &&
                       std::from_chars(of + 2, text.end(), share.count) ==
                           std::from_chars_result{text.end(), std::errc()};
  if (!is_read || share.number >= share.count || share.count > max_shards) {
    fail(EINVAL,
         "--part should be like 0of4, where K counts from 0 and N is at most 10,000, not {}",
         quote(text));
  }
  return share;
}

// What all parts of one export have in common. Nodes may see the source under different paths.
std::string plan_of(const Operand& model, const Tree& tree) {
  std::string plan = STFS_VERSION;
  for (const std::string& list : model.option_lists) plan += ',' + list;
  for (const WeightFile* file : tree.catalog().files_and_patches()) {
    const Source& source = *file->source;
    plan += source.is_remote() ? fmt::format(" {} {}", source.size(), source.published_sha256())
                               : fmt::format(" {} {}.{}", source.size(), source.modified().tv_sec,
                                             source.modified().tv_nsec);
  }
  return plan;
}

// As a copy from the mount would be, the export of a private model is private.
mode_t mode_of(const Tree& tree) {
  return tree.catalog().is_public() ? 0777 : 0700;
}

uint64_t size_of(std::span<const FileToWrite> files) {
  uint64_t bytes = 0;
  for (const FileToWrite& file : files)
    bytes = checked_add(bytes, file.content->size()).value_or(max_size);
  return bytes;
}

// The folder appears only if this job's share of the checksums is right.
void write_verified(const Streams& streams, const Tree& tree, std::span<const FileToWrite> files,
                    const std::filesystem::path& folder, Share share) {
  StagedFolder staged(folder, mode_of(tree), names_at_top(files));
  Verifier verifier;
  for (const Catalog* catalog : catalogs_of(tree.model())) verifier.add_what_is_read(*catalog);
  for (const SideFile& file : tree.model().side.files) verifier.add_side_file(*file.source);
  verifier.start(share);
  {
    ProgressBar progress(streams.messages, size_of(files));
    write_files(files, staged, mode_of(tree), [&](uint64_t written) { progress.advance(written); });
  }
  for (const Catalog* catalog : catalogs_of(tree.model()))
    streams.warn_about(find_lost_values(*catalog, share, streams.messages));
  streams.warn_of_all(compare_replicas(tree.catalog(), share));
  refuse_damage(streams, verifier.finish(streams.messages).damage,
                tree.model().options.exports.force);
  staged.publish();
}

}  // namespace

int run_export(const Streams& streams, const Operand& model, const std::string& folder,
               std::string_view format_name, const std::optional<std::string>& part) {
  const WeightFormat& format = format_named(format_name);
  if (folder.empty()) fail(EINVAL, "the folder's name is empty");
  if (folder.find("://") != folder.npos)
    fail(EINVAL, "{} is an address, but an export goes into a folder; upload that afterwards",
         folder);
  refuse_name_of_a_file(folder);
  const Share share = part ? parse_part(*part) : Share();
  if (!part) require_missing_or_empty(folder);
  if (part && !model.options().exports.has_shards())
    fail(EINVAL, "--part shares out shards, so it needs their size, such as -o shard=5GB");
  const Tree tree = model.load_verified(streams);
  const SideFiles& side = tree.model().side;
  streams.warn_about(side.findings_with(tree.catalog()));
  std::vector<std::string> omissions;
  for (const std::string& omission : side.omissions) omissions.push_back("leaving out " + omission);
  streams.warn_of_all(std::move(omissions));
  if (!format.writer->has_metadata && !tree.model().options.exports.metadata.empty()) {
    streams.warn(
        fmt::format("metadata= changes nothing, as the {} format holds none", format.name));
  }
  const std::vector<FileToWrite> files = open_export(tree, format);

  if (part) {
    const SharedFolder shared(folder, mode_of(tree), share, plan_of(model, tree), files);
    write_verified(streams, tree, shared.unwritten_files(), shared.own_folder(), share);
    if (!shared.publish()) {
      if (streams.out.terminal())
        streams.out.write_remark(Style::green, "written",
                                 fmt::format("part {}; {} awaits others", *part, folder));
      return status_fine;
    }
  } else {
    write_verified(streams, tree, files, folder, share);
  }

  for (const FileToWrite& file : files) {
    if (file.path.filename() != omissions_name) continue;
    streams.warn(fmt::format("the export lacks something; see {}", (folder / file.path).string()));
  }
  if (streams.out.terminal()) {
    streams.out.write_remark(Style::green, "exported",
                             fmt::format("{}, {}, in {}", plural(files.size(), "file"),
                                         human_bytes(size_of(files)), folder));
  }
  return status_fine;
}

}  // namespace stfs
