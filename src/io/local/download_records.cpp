#include "io/local/download_records.h"

#include <algorithm>
#include <charconv>

#include "base/error.h"
#include "base/sha256.h"
#include "base/text.h"
#include "io/config.h"
#include "io/local/local_source.h"

namespace stfs {
namespace {

namespace fs = std::filesystem;

// The ETag of a small file is Git's hash instead, which has 40 digits.
bool is_sha256(std::string_view etag) {
  return etag.size() == Sha256::hex_length &&
         etag.find_first_not_of("0123456789abcdef") == etag.npos;
}

// REPOSITORY/blobs/ETAG. That may be a link to CACHE/blobs/XX/HASH, whose name is another hash.
std::string hash_in_cache(const fs::path& path) {
  std::error_code ignored;
  const fs::path folder = path.parent_path();
  const bool is_blob = is_sha256(path.filename().native()) && folder.filename() == "blobs" &&
                       fs::is_directory(folder.parent_path() / "snapshots", ignored);
  return is_blob ? path.filename().string() : "";
}

// A cache without symlinks has no blobs, but REPOSITORY/trees/COMMIT.json still lists the hashes.
std::string hash_in_listing(const fs::path& path) {
  for (fs::path snapshot = path.parent_path(); snapshot.has_relative_path();
       snapshot = snapshot.parent_path()) {
    if (snapshot.parent_path().filename() != "snapshots") continue;
    fs::path listing = snapshot.parent_path().parent_path() / "trees" / snapshot.filename();
    try {
      const json::Document tree = read_config(LocalSource(listing += ".json", IoMode::pread));
      const std::string_view hash =
          tree.top()["files"][path.lexically_relative(snapshot).native()]["lfs_sha256"].string();
      if (is_sha256(hash)) return std::string(hash);
    } catch (const Error&) {
      // Older clients write no listing, and the official one ignores a listing that is damaged.
    }
  }
  return "";
}

// A record has three lines: the commit, the ETag, and the time of the download.
std::string hash_in_record(const fs::path& record, timespec modified) {
  const LocalSource file(record, IoMode::pread);
  const std::string text = file.read_string(0, std::min(file.size(), KiB));
  const std::vector<std::string_view> lines = split(text, '\n');
  if (lines.size() < 3 || !is_sha256(trim(lines[1]))) return "";
  double downloaded = 0;
  std::from_chars(lines[2].data(), lines[2].data() + lines[2].size(), downloaded);
  const double written =
      static_cast<double>(modified.tv_sec) + static_cast<double>(modified.tv_nsec) / 1e9;
  return written <= downloaded + 1 ? std::string(trim(lines[1])) : "";
}

std::string hash_in_local_dir(const fs::path& path, timespec modified) {
  for (fs::path top = path; top.has_relative_path();) {
    top = top.parent_path();
    fs::path record = top / ".cache/huggingface/download" / path.lexically_relative(top);
    record += ".metadata";
    std::error_code ignored;
    if (!fs::is_regular_file(record, ignored)) continue;
    try {
      return hash_in_record(record, modified);
    } catch (const Error& error) {
      if (error.code() != EACCES) throw;
    }
  }
  return "";
}

}  // namespace

std::string recorded_sha256(const fs::path& path, timespec modified) {
  constexpr int most_links = 40;  // As in the kernel.
  fs::path place = path;
  std::error_code is_no_link;
  for (int links = 0; links <= most_links && !is_no_link; ++links) {
    place = fs::weakly_canonical(place.parent_path(), is_no_link) / place.filename();
    if (std::string hash = hash_in_cache(place); !hash.empty()) return hash;
    if (std::string hash = hash_in_listing(place); !hash.empty()) return hash;
    if (std::string hash = hash_in_local_dir(place, modified); !hash.empty()) return hash;
    place = place.parent_path() / fs::read_symlink(place, is_no_link);
  }
  return "";
}

}  // namespace stfs
