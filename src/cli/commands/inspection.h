// Passes over the values of a whole model. `check` loads what is intact and looks for odd tensors;
// `export` looks for values that its conversions would lose.
#pragma once

#include <deque>
#include <string>
#include <vector>

#include "catalog/catalog.h"
#include "export/shared_folder.h"

namespace stfs {

// A model, as far as it is intact.
struct Salvage {
  std::optional<Catalog> catalog;
  std::vector<std::string> damage;  // If there is no catalog, why.
};

// Fails only if the model cannot be looked at: it is not there, not readable, or over a limit.
Salvage salvage(const std::string& source, ReadOptions options);

enum class Oddity : uint8_t { nonfinite, all_zero, empty };

struct OddTensor {
  uint32_t tensor;
  Oddity oddity;
  uint64_t nan = 0;
  uint64_t inf = 0;
  uint64_t first_nonfinite = 0;  // Among the tensor's `Numbers`.
};

struct Inspection {
  std::deque<OddTensor> odd;  // In the order asked for.
  std::vector<Entry> unreadable;
  std::vector<std::string> damage;  // A sentence for each unreadable tensor.
  // Each tensor's largest finite magnitude, by its position in the catalog; NaN if it has none.
  std::vector<double> peaks;
};

// Reads these tensors, and shows its progress on `progress_fd`.
Inspection inspect(const Catalog& catalog, std::span<const uint32_t> tensors, int progress_fd);

// Finds what the edits' conversions have done beyond rounding: warns of values that became
// infinite, and of tensors that became all zeros. Reads each tensor that was narrowed or decoded.
std::vector<Finding> find_lost_values(const Catalog& catalog, Share share, int progress_fd);

}  // namespace stfs
