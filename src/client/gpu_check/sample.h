// The checkpoint that gpu-check writes, and the bytes that its files must have. The bytes
// of views are worked out here with plain loops, so that they do not come from the code
// that is being checked.
#pragma once

#include <list>
#include <optional>
#include <vector>

#include "io/local/local_source.h"

namespace stfs::gpu_check {

struct Expected {
  std::string path;
  const char* dtype;
  Bytes bytes;
};

struct Sample {
  Sample(const std::string& path, uint64_t large_size);

  Expected large;                  // In the file's mapping.
  std::vector<Expected> small;     // More than a batch holds.
  std::vector<Expected> assorted;  // Views and odd shapes.

 private:
  void add_views(Bytes matrix);

  std::optional<LocalSource> file_;
  std::list<std::string> made_;  // The bytes of views.
};

}  // namespace stfs::gpu_check
