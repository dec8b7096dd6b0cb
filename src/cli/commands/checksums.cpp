#include "cli/commands/checksums.h"

#include <zlib.h>

#include <map>
#include <numeric>

#include "base/parallel.h"
#include "base/scratch.h"
#include "base/text.h"
#include "cli/terminal/progress_bar.h"

namespace stfs {
namespace {

// Empty if it is right.
std::string fault_of(const Checksum& checksum, ProgressBar& progress) {
  const Source& source = checksum.storage->source();
  const Scratch buffer(256 * KiB);
  uLong crc = 0;
  try {
    for (uint64_t done = 0; done < checksum.size; done += buffer.bytes().size()) {
      const MutableBytes piece =
          buffer.bytes().first(std::min(buffer.bytes().size(), checksum.size - done));
      checksum.storage->read(checksum.offset + done, piece);
      crc = crc32_z(crc, reinterpret_cast<const Bytef*>(piece.data()), piece.size());
      progress.advance(piece.size());
    }
  } catch (const Unavailable&) {
    throw;
  } catch (const Error& error) {
    source.verify();
    if (error.code() != EIO) throw;
    return fmt::format("cannot be read ({})", error.what());
  }
  source.verify();
  return crc == checksum.crc
             ? ""
             : fmt::format("has the CRC {:08x}, not the {:08x} that was saved", crc, checksum.crc);
}

using Place = std::pair<const Source*, std::optional<uint64_t>>;

Place place_of(const Storage& storage, uint64_t offset) {
  return {&storage.source(), storage.offset_in_source(offset)};
}

// Finds a tensor that starts inside a checksummed part.
class TensorsByPlace {
 public:
  TensorsByPlace(const Catalog& catalog, std::span<const uint32_t> tensors) {
    for (const uint32_t tensor : tensors) {
      const Entry& entry = catalog[tensor];
      const auto start = entry.count() > 0 ? entry.tensor().elements->placement() : std::nullopt;
      if (start) tensors_.try_emplace(place_of(*start->storage, start->origin), &entry);
    }
  }

  const Entry* find_in(const Checksum& checksum) const {
    if (checksum.size == 0) return nullptr;
    const auto first = tensors_.lower_bound(place_of(*checksum.storage, checksum.offset));
    const Place last = place_of(*checksum.storage, checksum.offset + checksum.size - 1);
    return first != tensors_.end() && first->first <= last ? first->second : nullptr;
  }

 private:
  std::map<Place, const Entry*> tensors_;
};

}  // namespace

std::vector<std::string> verify_checksums(const Catalog& catalog,
                                          std::span<const uint32_t> unreadable, int progress_fd) {
  std::vector<Checksum> checksums;
  for (const WeightFile* file : catalog.files_and_patches()) {
    if (file->list_checksums != nullptr)
      std::ranges::move(file->list_checksums(*file->source), std::back_inserter(checksums));
  }
  const TensorsByPlace reported(catalog, unreadable);
  std::erase_if(checksums, [&](const Checksum& each) { return reported.find_in(each) != nullptr; });

  uint64_t bytes = 0;
  for (const Checksum& checksum : checksums) bytes += checksum.size;
  ProgressBar progress(progress_fd, bytes);
  std::vector<std::string> faults(checksums.size());
  parallel_for(checksums.size(), useful_cores(),
               [&](size_t i) { faults[i] = fault_of(checksums[i], progress); });

  std::vector<Finding> found;
  Findings findings(found, true);
  std::optional<TensorsByPlace> all;
  for (size_t i = 0; i < checksums.size(); ++i) {
    if (faults[i].empty()) continue;
    if (!all) {
      std::vector<uint32_t> positions(catalog.size());
      std::iota(positions.begin(), positions.end(), 0);
      all.emplace(catalog, positions);
    }
    const Entry* held = all->find_in(checksums[i]);
    findings.damage("{}: {}{} {}; download or copy the file again",
                    checksums[i].storage->source().path(), checksums[i].part,
                    held != nullptr
                        ? fmt::format(", which holds tensor {},", quote(catalog.full_name(*held)))
                        : "",
                    faults[i]);
  }
  std::vector<std::string> sentences;
  sentences.reserve(found.size());
  for (Finding& finding : found) sentences.push_back(std::move(finding.text));
  return sentences;
}

}  // namespace stfs
