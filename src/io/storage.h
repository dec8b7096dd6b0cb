// Where a tensor's bytes are kept: a source file, or something decoded from a part of one.
// Every call is safe from any thread.
#pragma once

#include <optional>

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

  // Whether reading any of it costs about as much as reading all that comes before.
  virtual bool is_stream() const { return false; }

  // A hint that this range will be read soon. It does not wait for any I/O.
  virtual void prefetch(uint64_t /*offset*/, uint64_t /*length*/) const {}

  // Passes a range to `consume` in order, and then verifies the source. `consume` may be given a
  // mapping, so it must own nothing (io/touch_mapping.h). `on_progress` gets each piece's size.
  void for_each_piece(uint64_t offset, uint64_t length, FunctionRef<void(Bytes)> consume,
                      FunctionRef<void(uint64_t)> on_progress) const;
};

}  // namespace stfs
