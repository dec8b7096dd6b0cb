// The files behind [@FILE]: one position on each line.
#pragma once

#include <map>

#include "io/opener.h"
#include "view/steps.h"

namespace stfs {

// Each file is read once, so it may be a pipe.
class PositionLists final : public ListReader {
 public:
  explicit PositionLists(Opener& opener) : opener_(opener) {}

  std::span<const ListedPosition> read(const std::string& path) override;

 private:
  Opener& opener_;
  std::map<std::string, std::vector<ListedPosition>> lists_;
};

}  // namespace stfs
