// Going into the background. The fork comes before any thread; the parent stays until the child
// says that the mount answers, or exits, and then gives the command's status.
#pragma once

#include <optional>
#include <vector>

#include "base/descriptor.h"

namespace stfs {

class Daemon {
 public:
  // Returns only in the child.
  Daemon();

  // Leaves the terminal, drops what the caller had open (except `keep`), and releases the parent.
  void detach(std::optional<int> keep);

 private:
  std::vector<int> inherited_;
  Descriptor ready_;
};

}  // namespace stfs
