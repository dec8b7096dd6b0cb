#include "cli/commands/inspection.h"

#include <cmath>

#include "base/checked.h"
#include "base/error.h"
#include "base/text.h"
#include "catalog/load.h"
#include "cli/terminal/progress_bar.h"
#include "measure/numbers.h"
#include "measure/passes.h"
#include "measure/survey.h"
#include "tensor/kernels/statistics.h"
#include "view/sum.h"

namespace stfs {
namespace {

struct Reading {
  Statistics statistics;  // Only its count, and what it says of numbers that are not finite, hold.
  double peak = NAN;      // The largest finite magnitude.
  std::string failure;

  static Reading of(const Statistics& all) {
    if (all.finite() == 0) return {all};
    return {all, static_cast<double>(std::max(std::abs(all.min), std::abs(all.max)))};
  }

  void append(const Reading& next) {
    statistics.append(next.statistics);
    peak = std::fmax(peak, next.peak);
    if (failure.empty()) failure = next.failure;
  }
};

// A tensor that repeats its elements is surveyed as a single empty part, and is measured whole.
Reading read_part(const Tensor& tensor, const SurveyPart& part, ProgressBar& progress) {
  Reading reading;
  try {
    if (repeats_elements(tensor)) {
      reading = Reading::of(statistics_of(tensor));
      progress.advance(tensor.size());
    } else {
      const Numbers numbers(in_storage_order(tensor));
      const std::optional<double> peak = numbers.finite_peak(part.first, part.count);
      reading = peak && part.count > 0 ? Reading{{.count = part.count}, *peak}
                                       : Reading::of(numbers.measure(part.first, part.count));
      progress.advance(numbers.bytes_under(part.count));
    }
  } catch (const Unavailable&) {
    throw;
  } catch (const Error& error) {
    // A bad sector or a broken compressed stream is damage. A file that is being saved is not.
    tensor.elements->verify();
    if (error.code() != EIO) throw;
    reading.failure = error.what();
  }
  return reading;
}

// Of the types of one width, only F16 and BF16 convert into each other, and both ways can lose.
bool may_lose_values(const Entry& entry) {
  if (!entry.is_edited() || kind_of(entry.dtype()) != DtypeKind::floating) return false;
  const Tensor tensor = entry.tensor();
  if (sum_behind(tensor) != nullptr) return !has_read_as_sound(tensor);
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

Salvage salvage(const std::string& source, ReadOptions options) {
  options.partial = true;
  try {
    return {load_catalog(source, options)};
  } catch (const Damage& damage) {
    return {std::nullopt, {damage.what()}};
  }
}

Inspection inspect(const Catalog& catalog, std::span<const uint32_t> tensors, int progress_fd) {
  uint64_t bytes = 0;
  for (const uint32_t i : tensors)
    bytes = checked_add(bytes, catalog[i].bytes()).value_or(max_size);
  ProgressBar progress(progress_fd, bytes);
  Inspection result{.peaks = std::vector<double>(catalog.size(), NAN)};
  const auto size_of = [&](size_t i) -> uint64_t {
    Tensor tensor = catalog[tensors[i]].tensor();
    return repeats_elements(tensor) ? 0 : Numbers(std::move(tensor)).count();
  };
  const auto measure = [&](const SurveyPart& part) {
    return read_part(catalog[tensors[part.item]].tensor(), part, progress);
  };
  const auto finish = [&](size_t i, const Reading& reading) {
    Statistics found = reading.statistics;
    if (reading.failure.empty() && catalog[tensors[i]].why_no_values().empty())
      result.peaks[tensors[i]] = reading.peak;
    if (!reading.failure.empty()) {
      result.unreadable.push_back(catalog[tensors[i]]);
      result.damage.push_back(fmt::format("tensor {} cannot be read: {}",
                                          quote(catalog.full_name(catalog[tensors[i]])),
                                          reading.failure));
    } else if (found.first_nonfinite) {
      const Tensor tensor = catalog[tensors[i]].tensor();
      if (!repeats_elements(tensor)) locate_first_nonfinite(found, tensor);
      result.odd.push_back(
          {tensors[i], Oddity::nonfinite, found.nan, found.inf, *found.first_nonfinite});
    } else if (found.count == 0 || reading.peak == 0) {
      result.odd.push_back({tensors[i], found.count > 0 ? Oddity::all_zero : Oddity::empty});
    }
  };
  survey<Reading>(tensors.size(), size_of, measure, finish);
  return result;
}

std::vector<Finding> find_lost_values(const Catalog& catalog, Share share, int progress_fd) {
  std::vector<uint32_t> suspects;
  for (uint32_t i = 0; i < catalog.size(); ++i) {
    if (share.has(i) && may_lose_values(catalog[i])) suspects.push_back(i);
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
    } else if (const Sum* sum = sum_behind(entry.tensor())) {
      const uint64_t at_start = statistics_of(sum->start).inf;
      if (odd.inf <= at_start) continue;
      findings.warn("{} of tensor {} became infinite by summing",
                    plural(odd.inf - at_start, "value"), name);
    } else if (!entry.quantisation().empty()) {
      findings.warn("{} of tensor {} became infinite by decoding; check its scales",
                    plural(odd.inf, "value"), name);
    }
  }
  return found;
}

}  // namespace stfs
