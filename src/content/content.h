// The bytes of a file of the tree. FUSE, the command line and the GPU all read through this.
// A read depends on its offset alone, and is safe from any thread.
#pragma once

#include <memory>
#include <stop_token>

#include "base/bytes.h"

namespace stfs {

class Content {
 public:
  Content() = default;
  Content(const Content&) = delete;
  Content& operator=(const Content&) = delete;
  virtual ~Content() = default;

  // Arithmetic: it reads no tensor data.
  virtual uint64_t size() const = 0;

  // Fills all of `out`, which must lie inside the content, or fails.
  virtual void read(uint64_t offset, MutableBytes out) const = 0;

  // The range as it lies in a source's mapping, or nothing if it is not one unchanged run there.
  // Only the kernel may touch these bytes, since the source could be cut at any moment.
  virtual Bytes mapped(uint64_t /*offset*/, size_t /*length*/) const { return {}; }

  // A band is a range that costs much less to read at once than in pieces, as neighbouring rows of
  // a transposed matrix do. This is the end of the one that holds `offset`, or 0 if none does.
  virtual uint64_t band_end(uint64_t /*offset*/) const { return 0; }

  // Whether a read can cost far more than the bytes that it gives, as a hash does.
  virtual bool is_slow() const { return false; }

  // For slow contents: fills at least a byte of `out`, which is not empty, and returns how many.
  // Fails with EINTR soon after a stop is requested.
  virtual size_t read_some(uint64_t offset, MutableBytes out,
                           const std::stop_token& /*stop*/) const {
    read(offset, out);
    return out.size();
  }
};

using ContentPtr = std::shared_ptr<const Content>;

// Like `read`, but a slow content can be stopped.
inline void read_fully(const Content& content, uint64_t offset, MutableBytes out,
                       const std::stop_token& stop) {
  for (size_t done = 0; done < out.size();) {
    done += content.read_some(offset + done, out.subspan(done), stop);
  }
}

}  // namespace stfs
