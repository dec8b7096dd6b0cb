#include "cli/commands/checksums.h"

#include <libdeflate.h>

#include <map>
#include <set>

#include "base/text.h"
#include "cli/terminal/progress_bar.h"
#include "discover/weight_search.h"
#include "format/zip/reader.h"
#include "runtime/parallel.h"
#include "view/joined_elements.h"

namespace stfs {
namespace {

using Place = std::pair<const Source*, std::optional<uint64_t>>;

Place place_of(const Storage& storage, uint64_t offset) {
  return {&storage.source(), storage.offset_in_source(offset)};
}

// Finds a tensor that starts inside a checksummed part.
class TensorsByPlace {
 public:
  enum class Pieces { open, leave_closed };

  explicit TensorsByPlace(std::span<const Entry> entries, Pieces pieces = Pieces::open)
      : pieces_(pieces) {
    add(entries);
  }

  void add(std::span<const Entry> entries) {
    for (const Entry& entry : entries) {
      if (entry.count() == 0) continue;
      const Tensor tensor = entry.tensor();
      const JoinedElements* joined =
          pieces_ == Pieces::open ? JoinedElements::under(tensor) : nullptr;
      if (joined == nullptr) {
        add(*tensor.elements, entry);
        continue;
      }
      for (const uint32_t number : joined->tiling().pieces()) {
        try {
          add(*joined->piece(number)->elements, entry);
        } catch (const Damage&) {
          // Reading the tensor reports this.
        }
      }
    }
  }

  void add_all_of(const Source& source) { decoded_from_.insert(&source); }

  // A tensor that is decoded does not tell which parts of its files it reads.
  bool may_read(const Checksum& checksum) const {
    return decoded_from_.contains(&checksum.storage->source()) || find_in(checksum) != nullptr;
  }

  const Entry* find_in(const Checksum& checksum) const {
    if (checksum.size == 0) return nullptr;
    const auto first = tensors_.lower_bound(place_of(*checksum.storage, checksum.offset));
    const Place last = place_of(*checksum.storage, checksum.offset + checksum.size - 1);
    return first != tensors_.end() && first->first <= last ? first->second : nullptr;
  }

 private:
  void add(const Elements& elements, const Entry& entry) {
    if (const auto start = elements.placement()) {
      tensors_.try_emplace(place_of(*start->storage, start->origin), &entry);
    } else {
      for (const Source* source : elements.sources()) add_all_of(*source);
    }
  }

  Pieces pieces_;
  std::map<Place, const Entry*> tensors_;
  std::set<const Source*> decoded_from_;
};

std::set<const Source*> sources_of(std::span<const Entry> entries) {
  std::set<const Source*> sources;
  for (const Entry& entry : entries)
    entry.for_each_source([&](const Source* source) { sources.insert(source); });
  return sources;
}

bool has_crcs(const Catalog& catalog) {
  return std::ranges::any_of(catalog.files_and_patches(),
                             [](const WeightFile* file) { return bool(file->list_checksums); });
}

}  // namespace

void Verifier::add_all(const Catalog& catalog) {
  add_hashes(catalog, sources_of(catalog.filtered_out));
  add_crcs(catalog, [](const Checksum&) { return true; });
}

void Verifier::add_what_is_read(const Catalog& catalog) {
  std::set<const Source*> partly_read = sources_of(catalog.filtered_out);
  partly_read.merge(sources_of(catalog.replaced));
  TensorsByPlace unread({}, TensorsByPlace::Pieces::leave_closed);
  for (const WeightFile* file : catalog.files_and_patches()) {
    if (!file->has_unshown_state) continue;
    partly_read.insert(file->source.get());
    unread.add_all_of(*file->source);
  }
  add_hashes(catalog, partly_read);
  if (!has_crcs(catalog)) return;
  unread.add(catalog.filtered_out);
  unread.add(catalog.replaced);
  const TensorsByPlace shown(partly_read.empty() ? std::span<const Entry>() : catalog.entries);
  add_crcs(catalog, [&](const Checksum& member) {
    return !unread.may_read(member) || shown.may_read(member);
  });
}

// An extra such as spk_dict.pt is a zip too.
void Verifier::add_side_file(const Source& source) {
  add_file(source);
  const std::string name(after_last('/', source.path()));
  if (!as_weight_file({name}, "") || source.size() < 4 || source.read_string(0, 4) != "PK\3\4")
    return;
  try {
    for (Checksum& member : checksums_of_archive(source))
      jobs_.push_back({&source, nullptr, std::move(member)});
  } catch (const Damage& damage) {
    jobs_.push_back({.source = &source, .fault = fmt::format("is damaged ({})", damage.what())});
  }
}

void Verifier::add_file(const Source& source) {
  if (!source.published_sha256().empty()) jobs_.push_back({&source});
}

void Verifier::add_hashes(const Catalog& catalog, const std::set<const Source*>& partly_read) {
  for (const WeightFile* file : catalog.files_and_patches()) {
    if (!file->gives_only_names && !partly_read.contains(file->source.get()))
      add_file(*file->source);
  }
}

void Verifier::add_crcs(const Catalog& catalog, FunctionRef<bool(const Checksum&)> is_wanted) {
  for (const WeightFile* file : catalog.files_and_patches()) {
    if (file->list_checksums == nullptr || file->gives_only_names) continue;
    for (Checksum& member : file->list_checksums(*file->source)) {
      if (is_wanted(member)) jobs_.push_back({file->source.get(), &catalog, std::move(member)});
    }
  }
}

// Empty if the checksum is right.
std::string Verifier::find_fault(const Job& job) {
  if (!job.fault.empty()) return job.fault;
  const auto on_progress = [&](uint64_t bytes) {
    Cancellation::check();
    bytes_done_ += bytes;
  };
  try {
    if (!job.member) {
      if (job.source->has_published_sha256(on_progress)) return "";
      return "does not have the Hub's SHA-256, " + job.source->published_sha256();
    }
    uint32_t crc = 0;
    const auto add = [&](Bytes piece) { crc = libdeflate_crc32(crc, piece.data(), piece.size()); };
    job.member->storage->for_each_piece(job.member->offset, job.member->size, add, on_progress);
    if (crc == job.member->crc) return "";
    return fmt::format("has the CRC {:08x}, not the {:08x} that was saved", crc, job.member->crc);
  } catch (const Unavailable&) {
    throw;
  } catch (const Error& error) {
    job.source->verify();
    if (error.code() != EIO) throw;
    return fmt::format("cannot be read ({})", error.what());
  }
}

void Verifier::start(Share share) {
  std::erase_if(jobs_, [&](const Job& job) { return !share.has(&job - jobs_.data()); });
  if (jobs_.empty()) return;
  // Remote files are taken one at a time, so that the command finds their blocks still cached.
  const bool is_remote = std::ranges::any_of(jobs_, &Source::is_remote, &Job::source);
  const size_t threads = is_remote ? 1 : useful_cores();
  const auto task = std::make_shared<std::packaged_task<void()>>([this, threads] {
    parallel_for_blocking(jobs_.size(), threads,
                          [&](size_t i) { jobs_[i].fault = find_fault(jobs_[i]); });
  });
  outcome_ = task->get_future();
  running_.submit([task] { (*task)(); });
}

Verification Verifier::finish(int progress_fd, std::span<const Entry> reported) {
  if (jobs_.empty()) return {};
  uint64_t bytes = 0;
  for (const Job& job : jobs_) bytes += job.member ? job.member->size : job.source->size();
  uint64_t shown = bytes_done_;
  ProgressBar progress(progress_fd, bytes - shown);
  while (outcome_.wait_for(std::chrono::milliseconds(100)) == std::future_status::timeout) {
    const uint64_t done = bytes_done_;
    progress.advance(done - std::exchange(shown, done));
  }
  outcome_.get();

  std::vector<Finding> found;
  Findings findings(found, true);
  const TensorsByPlace already_named(reported);
  std::map<const Catalog*, TensorsByPlace> tensors;
  std::map<const Source*, bool> has_hash;
  std::set<const Source*> damaged;
  for (const Job& job : jobs_) {
    has_hash[job.source] |= !job.member;
    if (job.fault.empty()) continue;
    if (damaged.insert(job.source).second) job.source->drop_cached_bytes();
    std::string what = job.source->path();
    if (job.member) {
      if (already_named.find_in(*job.member) != nullptr) continue;
      const Entry* held = job.catalog == nullptr
                              ? nullptr
                              : tensors.try_emplace(job.catalog, job.catalog->entries)
                                    .first->second.find_in(*job.member);
      what += ": " + job.member->part;
      if (held != nullptr)
        what += fmt::format(", which holds tensor {},", quote(job.catalog->full_name(*held)));
    }
    findings.damage("{} {}; {}", what, job.fault,
                    job.source->is_remote()
                        ? "the server sent wrong bytes, and none of them is kept"
                    : job.member ? "download or copy the file again"
                                 : "unless you put another file in its place, download it again");
  }
  Verification result;
  for (Finding& finding : found) result.damage.push_back(std::move(finding.text));
  for (const auto& [source, is_hashed] : has_hash) {
    if (!damaged.contains(source)) ++(is_hashed ? result.files_by_hash : result.files_by_crc);
  }
  return result;
}

}  // namespace stfs
