// The files behind [@FILE]: one position on each line.
#pragma once

#include <map>

#include "view/steps.h"

namespace stfs {

// Each file is read once, so it may be a pipe.
class PositionLists final : public ListReader {
 public:
  std::span<const ListedPosition> read(const std::string& path) override;

  // Whether every user of this machine could read all that were read.
  bool are_public() const { return are_public_; }

 private:
  std::map<std::string, std::vector<ListedPosition>> lists_;
  bool are_public_ = true;
};

}  // namespace stfs
