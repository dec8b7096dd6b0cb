// Verifies the checksums that are known for a model's files: the CRCs of a zip's members, and the
// Hub's SHA-256 of a whole file.
#pragma once

#include <future>

#include "catalog/catalog.h"
#include "export/shared_folder.h"
#include "runtime/thread_pool.h"

namespace stfs {

struct Verification {
  std::vector<std::string> damage;
  size_t files_by_hash = 0;  // Each file that is right counts once.
  size_t files_by_crc = 0;

  size_t files() const { return files_by_hash + files_by_crc; }
};

// Works in the background, so that the verifier and the command read the same bytes at about the
// same time. The bytes of a remote file that proves wrong are dropped from our cache.
class Verifier {
 public:
  // For `check`: every CRC, and the hash of each file that the filters leave whole.
  void add_all(const Catalog& catalog);
  // For `export`: only what the export reads, so that damage which is left out or patched
  // does no harm.
  void add_what_is_read(const Catalog& catalog);
  void add_side_file(const Source& source);

  // The jobs of an export in parts share the checksums out among themselves.
  void start(Share share = {});
  // Shows its progress on `progress_fd` while it waits. CRCs of `reported` tensors are passed over.
  Verification finish(int progress_fd, std::span<const Entry> reported = {});

 private:
  struct Job {
    const Source* source;
    const Catalog* catalog = nullptr;
    std::optional<Checksum> member;  // Nothing for the hash of the whole file.
    std::string fault;
  };

  void add_file(const Source& source);
  void add_hashes(const Catalog& catalog, const std::set<const Source*>& partly_read);
  void add_crcs(const Catalog& catalog, FunctionRef<bool(const Checksum&)> is_wanted);
  std::string find_fault(const Job& job);

  std::vector<Job> jobs_;
  std::atomic<uint64_t> bytes_done_ = 0;
  std::future<void> outcome_;
  Jobs running_{ThreadPool::blocking, 1};  // The last member, since its destructor ends the work.
};

}  // namespace stfs
