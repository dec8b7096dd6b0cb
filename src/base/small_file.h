// Reads one of the kernel's small text files, in /proc or /sys.
#pragma once

#include <fcntl.h>

#include <algorithm>
#include <array>
#include <string>

#include "base/descriptor.h"

namespace stfs {

// Up to 4 KiB of the file; empty if it cannot be read.
inline std::string read_small_file(const std::string& path) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  std::array<char, 4096> text;
  const ssize_t size = file ? read(file.get(), text.data(), text.size()) : 0;
  return {text.data(), static_cast<size_t>(std::max<ssize_t>(size, 0))};
}

}  // namespace stfs
