// Where a tensor's bytes are kept. A Storage is a source file, or something decoded from a part of
// one. A Source is an open file of a model, wherever it lies. It stays the file that was opened:
// renaming or deleting it changes nothing, and a rewrite in place makes `verify` fail for good.
//
// Every call is safe from any thread.
#pragma once

#include <atomic>
#include <ctime>
#include <memory>
#include <optional>
#include <string>

#include "base/bytes.h"
#include "base/function_ref.h"

namespace stfs {

class Source;

class Storage {
 public:
  Storage() = default;
  Storage(const Storage&) = delete;
  Storage& operator=(const Storage&) = delete;
  virtual ~Storage() = default;

  // The file that the bytes come from. It is this very object if they lie there unchanged.
  virtual const Source& source() const = 0;
  virtual uint64_t size() const = 0;

  // Where in the source the byte at `offset` is; for compressed bytes, where their stream starts.
  virtual std::optional<uint64_t> offset_in_source(uint64_t /*offset*/) const {
    return std::nullopt;
  }

  // Fills all of `out` or fails. The bytes can be trusted once `source().verify()` has passed
  // afterwards, which is left to the caller so that many reads can share one check.
  virtual void read(uint64_t offset, MutableBytes out) const = 0;

  // All of the bytes, or null if they are not in memory. Touch them only in `touch_mapping`.
  virtual const std::byte* mapping() const { return nullptr; }

  // Whether reading any byte costs about as much as reading all the bytes before it.
  virtual bool is_stream() const { return false; }

  // A hint that this range will be read soon. It does not wait for any I/O.
  virtual void prefetch(uint64_t /*offset*/, uint64_t /*length*/) const {}

  // Passes a range to `consume` in order, and then verifies the source. `consume` may be given a
  // mapping, so it must own nothing (io/touch_mapping.h). `on_progress` gets each piece's size.
  void for_each_piece(uint64_t offset, uint64_t length, FunctionRef<void(Bytes)> consume,
                      FunctionRef<void(uint64_t)> on_progress) const;
};

// How a local file is read.
enum class IoMode { automatic, mmap, pread };

class Source : public Storage {
 public:
  explicit Source(std::string path) : path_(std::move(path)) {}

  // What messages and attributes call it. For a local file, an absolute path.
  const std::string& path() const { return path_; }
  // Where it really is, if `path` leads there through links.
  virtual const std::string& real_path() const { return path_; }
  virtual timespec modified() const = 0;
  // Whether every user of this machine could read it, so that showing it gives nothing away.
  virtual bool is_public() const = 0;

  // Whether each read waits for a server. Such a source reads ahead by itself, and takes `prefetch`
  // as a promise that those very bytes will be read.
  virtual bool is_remote() const { return false; }

  // The SHA-256 that the Hub gives for the file, in hex. Empty if none is known.
  virtual std::string published_sha256() const { return ""; }

  // Whether the file has that hash. The first call reads all of it, and reports each piece's size.
  bool has_published_sha256(FunctionRef<void(uint64_t)> on_progress) const;
  bool is_proven_right() const { return hash_state_ == HashState::right; }  // It reads nothing.

  // For bytes that proved wrong: the next read fetches them again.
  virtual void drop_cached_bytes() const {}

  // Has the kernel copy a range into another file, which lets XFS and Btrfs share the blocks, and
  // NFS copy on the server. False if it has not copied all of it, for whatever reason.
  virtual bool copy_to(int /*fd*/, uint64_t /*at*/, uint64_t /*offset*/,
                       uint64_t /*length*/) const {
    return false;
  }

  // Fails with EIO if the file has changed since it was opened.
  virtual void verify() const = 0;

  const Source& source() const final { return *this; }
  std::optional<uint64_t> offset_in_source(uint64_t offset) const final { return offset; }

  // A range that passes the end is Damage, with the code EIO.
  void read(uint64_t offset, MutableBytes out) const final;

  // For headers and other small parts.
  std::string read_string(uint64_t offset, size_t length) const;

 private:
  // Like `read`, for a range that is known to lie inside the file.
  virtual void fetch(uint64_t offset, MutableBytes out) const = 0;

  enum class HashState : uint8_t { unknown, right, wrong };

  std::string path_;
  mutable std::atomic<HashState> hash_state_ = HashState::unknown;
};

using SourcePtr = std::unique_ptr<const Source>;

inline timespec later_of(timespec a, timespec b) {
  return std::pair(a.tv_sec, a.tv_nsec) < std::pair(b.tv_sec, b.tv_nsec) ? b : a;
}

}  // namespace stfs
