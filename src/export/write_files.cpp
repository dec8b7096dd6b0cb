#include "export/staged_folder.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <set>

#include "base/checked.h"
#include "base/scratch.h"
#include "io/source.h"
#include "runtime/parallel.h"

namespace stfs {
namespace {

namespace fs = std::filesystem;

// Each thread writes a long stripe in order, since a zip's CRCs are summed as the data goes by.
constexpr uint64_t stripe_size = 32 * MiB;
constexpr uint64_t piece_size = 1 * MiB;
// Flushes mostly wait, and a journal commits the flushes that come together as one.
constexpr size_t flushing_threads = 16;

void write_at(int fd, Bytes bytes, uint64_t offset, const fs::path& name) {
  while (!bytes.empty()) {
    const ssize_t count =
        TEMP_FAILURE_RETRY(pwrite(fd, bytes.data(), bytes.size(), static_cast<off_t>(offset)));
    if (count < 0) fail_errno("cannot write {}", name.string());
    bytes = bytes.subspan(count);
    offset += count;
  }
}

void write_stripe(const FileToWrite& file, uint64_t start, const StagedFolder& folder,
                  FunctionRef<void(uint64_t)> on_progress) {
  const fs::path name = folder.destination() / file.path;
  Descriptor fd(open((folder.path() / file.path).c_str(), O_WRONLY | O_CLOEXEC));
  if (!fd) fail_errno("cannot write {}", name.string());
  const Scratch buffer(piece_size);
  const uint64_t end = std::min(file.content->size(), start + stripe_size);
  const auto copy_in_kernel = [&](uint64_t offset, uint64_t length) {
    const std::optional<Content::Place> place = file.content->place_of(offset, length);
    return place && place->source->copy_to(fd.get(), offset, place->offset, length);
  };
  const bool is_copied = copy_in_kernel(start, end - start);
  for (uint64_t offset = start; offset < end; offset += piece_size) {
    const MutableBytes piece = buffer.bytes().first(std::min(piece_size, end - offset));
    if (!is_copied && !copy_in_kernel(offset, piece.size())) {
      file.content->read(offset, piece);
      write_at(fd.get(), piece, offset, name);
    }
    on_progress(piece.size());
  }
  // The disk starts on this stripe while the next is made. Any error shows again at the flush.
  sync_file_range(fd.get(), static_cast<off_t>(start), static_cast<off_t>(end - start),
                  SYNC_FILE_RANGE_WRITE);
  // A network filesystem keeps its errors until the file is closed.
  if (close(fd.release()) != 0) fail_errno("cannot write {}", name.string());
}

// Returns the paths of the files and of the folders that they needed.
std::vector<fs::path> create_empty(std::span<const FileToWrite> files, const StagedFolder& folder,
                                   mode_t mode) {
  std::set<fs::path> subfolders;
  for (const FileToWrite& file : files) {
    for (fs::path above = file.path.parent_path(); !above.empty(); above = above.parent_path())
      subfolders.insert(above);
  }
  std::vector<fs::path> made(subfolders.begin(), subfolders.end());
  for (const fs::path& path : made) {
    if (mkdir((folder.path() / path).c_str(), mode) != 0)
      fail_errno("cannot create {}", (folder.destination() / path).string());
  }
  for (const FileToWrite& file : files) {
    constexpr int flags = O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC;
    if (!Descriptor(open((folder.path() / file.path).c_str(), flags, mode & 0666)))
      fail_errno("cannot create {}", (folder.destination() / file.path).string());
    made.push_back(file.path);
  }
  return made;
}

}  // namespace

void write_files(std::span<const FileToWrite> files, const StagedFolder& folder, mode_t mode,
                 FunctionRef<void(uint64_t)> on_progress) {
  const std::vector<fs::path> made = create_empty(files, folder, mode);
  std::vector<uint64_t> stripes_before{0};
  for (const FileToWrite& file : files) {
    stripes_before.push_back(stripes_before.back() + divide_up(file.content->size(), stripe_size));
  }
  parallel_for(stripes_before.back(), [&](size_t stripe) {
    const size_t i = std::ranges::upper_bound(stripes_before, stripe) - stripes_before.begin() - 1;
    write_stripe(files[i], (stripe - stripes_before[i]) * stripe_size, folder, on_progress);
  });
  parallel_for_blocking(made.size(), flushing_threads, [&](size_t i) {
    flush(folder.path() / made[i], folder.destination() / made[i]);
  });
}

}  // namespace stfs
