#include "cli/commands/lost_values.h"

#include "base/text.h"
#include "cli/commands/inspection.h"
#include "measure/passes.h"

namespace stfs {
namespace {

// Of the types of one width, only F16 and BF16 convert into each other, and both ways can lose.
bool may_lose_values(const Entry& entry) {
  if (!entry.is_edited() || kind_of(entry.dtype()) != DtypeKind::floating) return false;
  const Tensor tensor = entry.tensor();
  if (tensor.elements->origin() != nullptr || !entry.quantisation().empty()) return true;
  Dtype from = tensor.elements->dtype();
  return std::ranges::any_of(tensor.conversions, [&](Dtype to) {
    const Dtype before = std::exchange(from, to);
    return to != before && (to == Dtype::f16 || bits_of(to) < bits_of(before));
  });
}

// The same numbers, before any conversion.
Statistics statistics_before(const Entry& entry) {
  Tensor tensor = entry.tensor();
  while (const Tensor* origin = tensor.elements->origin()) tensor = Tensor(*origin);
  tensor.conversions.clear();
  return statistics_of(tensor);
}

}  // namespace

std::vector<Finding> find_lost_values(const Catalog& catalog, int progress_fd) {
  std::vector<uint32_t> suspects;
  for (uint32_t i = 0; i < catalog.size(); ++i) {
    if (may_lose_values(catalog[i])) suspects.push_back(i);
  }
  std::vector<Finding> found;
  Findings findings(found, false);
  for (const OddTensor& odd : inspect(catalog, suspects, progress_fd).odd) {
    if (odd.oddity != Oddity::all_zero && odd.inf == 0) continue;
    const Entry& entry = catalog[odd.tensor];
    const std::string name = quote(catalog.full_name(entry));
    const Statistics before = statistics_before(entry);
    if (odd.oddity == Oddity::all_zero) {
      if (before.zeros == before.count) continue;
      findings.warn("tensor {} became all zeros, as its values are too small for the dtype", name);
    } else if (odd.inf > before.inf) {
      findings.warn("{} of tensor {} became infinite; choose a dtype with a wider range",
                    plural(odd.inf - before.inf, "value"), name);
    } else if (!entry.quantisation().empty()) {
      findings.warn("{} of tensor {} became infinite by decoding; check its scales",
                    plural(odd.inf, "value"), name);
    }
  }
  return found;
}

}  // namespace stfs
