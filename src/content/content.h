// The bytes of a file of the tree. FUSE, the command line and the GPU all read through this.
// A read depends on its offset alone, and is safe from any thread.
#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "base/bytes.h"
#include "base/function_ref.h"
#include "base/scope_guard.h"

namespace stfs {

class Source;

// What it takes to read a range, from the cheapest up.
enum class Cost : uint8_t {
  stored,      // A copy.
  computed,    // Work in proportion to the range, such as a conversion.
  remote,      // A wait for a server. The source reads ahead by itself.
  reduced,     // A pass over many stored values for each one that is read, as for `.l2`.
  whole_pass,  // A pass over whole tensors for the first byte, as for a hash.
};

class Content : Immovable {
 public:
  virtual ~Content() = default;

  // Arithmetic: it reads no tensor data.
  virtual uint64_t size() const = 0;

  // Fills all of `out`, which must lie inside the content, or fails.
  virtual void read(uint64_t offset, MutableBytes out) const = 0;

  // If the range lies in memory as it is, passes it to `borrow` and returns true, saving a copy.
  // Only the kernel may touch the bytes, since a mapped source could be cut at any moment. A
  // failure after `borrow` has returned means that the source changed, so the bytes may be wrong.
  using Borrower = FunctionRef<void(Bytes)>;
  virtual bool lend(uint64_t /*offset*/, size_t /*length*/, Borrower /*borrow*/) const {
    return false;
  }

  // Where the range lies, byte for byte, in a file of the source.
  struct Place {
    const Source* source;
    uint64_t offset;
  };
  virtual std::optional<Place> place_of(uint64_t /*offset*/, uint64_t /*length*/) const {
    return std::nullopt;
  }

  // The cost of the content's dearest part. Whoever serves the content chooses threads and
  // read-ahead by this.
  virtual Cost cost() const { return Cost::stored; }

  // How much of this range to read first, for a reader who shows each part as it comes.
  virtual size_t first_part(uint64_t /*offset*/, size_t length) const { return length; }
};

using ContentPtr = std::shared_ptr<const Content>;

// For a content that needs nothing but its `read`.
using ReadFunction = std::function<void(uint64_t offset, MutableBytes out)>;
ContentPtr make_content(uint64_t size, Cost cost, ReadFunction read);

// Visits a range of a content in order, in pieces that stay in the cache and hold whole elements.
// It can be cancelled.
void scan(const Content& content, uint64_t offset, uint64_t length, FunctionRef<void(Bytes)> visit);

}  // namespace stfs
