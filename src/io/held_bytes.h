// Bytes that were decoded from a source when it was opened, and are kept in memory.
#pragma once

#include <algorithm>
#include <string>

#include "io/source.h"

namespace stfs {

class HeldBytes final : public Storage {
 public:
  HeldBytes(const Source& source, std::string_view bytes) : source_(source), bytes_(bytes) {}

  const Source& source() const override { return source_; }
  uint64_t size() const override { return bytes_.size(); }
  const std::byte* mapping() const override { return bytes_of(bytes_).data(); }

  void read(uint64_t offset, MutableBytes out) const override {
    std::copy_n(mapping() + offset, out.size(), out.data());
  }

 private:
  const Source& source_;
  std::string bytes_;
};

}  // namespace stfs
