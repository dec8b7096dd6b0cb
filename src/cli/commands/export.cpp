#include <fcntl.h>
#include <sys/stat.h>

#include "base/checked.h"
#include "base/parallel.h"
#include "base/scratch.h"
#include "base/text.h"
#include "cli/commands/commands.h"
#include "cli/commands/inspection.h"
#include "cli/commands/paths.h"
#include "cli/commands/staged_folder.h"
#include "cli/terminal/progress_bar.h"
#include "format/formats.h"
#include "tree/generated/exports.h"
#include "view/scan.h"

namespace stfs {
namespace {

namespace fs = std::filesystem;

// Each thread writes a long stripe in order, since a zip's CRCs are summed as the data goes by.
constexpr uint64_t stripe_size = 32 * MiB;
constexpr uint64_t piece_size = 1 * MiB;

struct File {
  fs::path path;  // Below the folder.
  ContentPtr content;
};

const WeightFormat& format_named(std::string_view name) {
  std::string known;
  for (const WeightFormat& format : weight_formats()) {
    if (!format.writer) continue;
    if (format.name == name) return format;
    known.append(known.empty() ? "" : " or ").append(format.name);
  }
  fail(EINVAL, "--format should be {}, not {}", known, quote(name));
}

std::vector<File> open_export(const Tree& tree, const WeightFormat& format) {
  const std::string root = fmt::format(".export/{}/", format.name);
  std::vector<File> files;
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

void write_at(int fd, Bytes bytes, uint64_t offset, const fs::path& name) {
  while (!bytes.empty()) {
    const ssize_t count =
        TEMP_FAILURE_RETRY(pwrite(fd, bytes.data(), bytes.size(), static_cast<off_t>(offset)));
    if (count < 0) fail_errno("cannot write {}", name.string());
    bytes = bytes.subspan(count);
    offset += count;
  }
}

// `name` is where the file will be in the end, for messages.
void write_stripe(const Content& content, uint64_t start, const fs::path& path,
                  const fs::path& name, ProgressBar& progress) {
  Descriptor file(open(path.c_str(), O_WRONLY | O_CLOEXEC));
  if (!file) fail_errno("cannot write {}", name.string());
  const Scratch buffer(piece_size);
  const uint64_t end = std::min(content.size(), start + stripe_size);
  for (uint64_t offset = start; offset < end; offset += piece_size) {
    const MutableBytes piece = buffer.bytes().first(std::min(piece_size, end - offset));
    content.read(offset, piece);
    write_at(file.get(), piece, offset, name);
    progress.advance(piece.size());
  }
  // A network filesystem keeps its errors until then.
  if (close(file.release()) != 0) fail_errno("cannot write {}", name.string());
}

// Returns how many bytes it wrote.
uint64_t write_files(const std::vector<File>& files, const fs::path& staging,
                     const fs::path& destination, mode_t mode, int progress_fd) {
  std::vector<uint64_t> stripes_before{0};
  uint64_t bytes = 0;
  for (const File& file : files) {
    std::error_code shows_below;
    fs::create_directories((staging / file.path).parent_path(), shows_below);
    if (!Descriptor(open((staging / file.path).c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                         mode & 0666))) {
      fail_errno("cannot create {}", (destination / file.path).string());
    }
    stripes_before.push_back(stripes_before.back() + divide_up(file.content->size(), stripe_size));
    bytes = checked_add(bytes, file.content->size()).value_or(max_size);
  }
  ProgressBar progress(progress_fd, bytes);
  parallel_for(stripes_before.back(), useful_cores(), [&](size_t stripe) {
    const size_t i = std::ranges::upper_bound(stripes_before, stripe) - stripes_before.begin() - 1;
    write_stripe(*files[i].content, (stripe - stripes_before[i]) * stripe_size,
                 staging / files[i].path, destination / files[i].path, progress);
  });
  return bytes;
}

std::vector<Finding> findings_of_export(const Catalog& catalog, const SideFiles& side) {
  std::vector<Finding> findings = catalog.findings;
  std::erase_if(findings, [&](const Finding& finding) { return side.answers(finding); });
  for (const Companion& companion : side.companions)
    std::ranges::copy(companion.catalog->findings, std::back_inserter(findings));
  return findings;
}

// Only F16 has a smaller range than a type of its own width.
bool may_overflow(const Entry& entry) {
  if (!entry.is_edited()) return false;
  const Dtype before = entry.uncast_tensor().dtype();
  return entry.dtype() == Dtype::f16 ||
         bits_of(entry.dtype()) < bits_of(is_block_type(before) ? Dtype::f32 : before);
}

std::vector<Finding> find_overflows(const Catalog& catalog, int progress_fd) {
  std::vector<uint32_t> narrowed;
  for (uint32_t i = 0; i < catalog.size(); ++i) {
    if (may_overflow(catalog[i])) narrowed.push_back(i);
  }
  std::vector<Finding> found;
  Findings findings(found, false);
  for (const OddTensor& odd : inspect(catalog, narrowed, progress_fd).odd) {
    const Entry& entry = catalog[odd.tensor];
    const uint64_t made = odd.inf == 0 ? 0 : odd.inf - statistics_of(entry.uncast_tensor(), {}).inf;
    if (made == 0) continue;
    findings.warn("{} of tensor {} became infinite as {}; choose a dtype with a wider range",
                  plural(made, "value"), quote(catalog.full_name(entry)), code_of(entry.dtype()));
  }
  return found;
}

}  // namespace

int run_export(const Streams& streams, const Operand& model, const std::string& folder,
               std::string_view format_name) {
  const WeightFormat& format = format_named(format_name);
  if (folder.empty()) fail(EINVAL, "the folder's name is empty");
  require_missing_or_empty(folder);
  const Tree tree = model.load(streams.messages);
  const Catalog& catalog = tree.catalog();
  const SideFiles& side = tree.model().side;
  streams.warn_about(findings_of_export(catalog, side));
  if (!format.writer->has_metadata && !tree.model().options.exports.metadata.empty()) {
    streams.warn(
        fmt::format("metadata= changes nothing, as the {} format holds none", format.name));
  }
  if (const auto count = std::ranges::count_if(catalog.entries, is_block_type, &Entry::dtype)) {
    streams.warn(
        fmt::format("leaving out {}: {}", plural(count, "tensor"), blocks_need_dequantize));
  }
  const std::vector<File> files = open_export(tree, format);

  // As a copy from the mount would be, the export of a private model is private.
  const mode_t mode = catalog.is_public ? 0777 : 0700;
  StagedFolder staged(folder, mode);
  const uint64_t bytes = write_files(files, staged.path(), folder, mode, streams.messages);
  streams.warn_about(find_overflows(catalog, streams.messages));
  for (const Companion& companion : side.companions)
    streams.warn_about(find_overflows(*companion.catalog, streams.messages));
  staged.publish();

  for (const File& file : files) {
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
