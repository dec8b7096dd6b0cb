#include "cli/commands/inspection.h"

#include <filesystem>

#include "base/error.h"
#include "base/scratch.h"
#include "base/text.h"
#include "cli/terminal/progress_bar.h"
#include "format/findings.h"
#include "model/hub_cache.h"
#include "model/load.h"
#include "tensor/kernels/statistics.h"
#include "view/numbers.h"
#include "view/survey.h"

namespace stfs {
namespace {

struct Reading {
  Statistics statistics;
  std::string failure;

  void append(const Reading& next) {
    statistics.append(next.statistics);
    if (failure.empty()) failure = next.failure;
  }
};

Reading read_part(const Tensor& tensor, const SurveyPart& part, ProgressBar& progress) {
  const Numbers numbers(tensor);
  const Scratch buffer(numbers.per_read() * width_of(numbers.dtype()));
  Reading reading;
  try {
    for (uint64_t done = 0; done < part.count; done += numbers.per_read()) {
      const uint64_t count = std::min(numbers.per_read(), part.count - done);
      const Bytes piece = numbers.read(part.first + done, count, buffer.bytes());
      reading.statistics.append(measure(numbers.dtype(), piece.data(), count));
      progress.advance(numbers.bytes_under(count));
    }
  } catch (const Error& error) {
    // A bad sector or a broken compressed stream is damage. A file that is being saved is not.
    tensor.storage->source().verify();
    if (error.code() != EIO && error.code() != EINVAL) throw;
    reading.failure = error.what();
  }
  return reading;
}

std::string without_mark(std::string text) {
  if (text.ends_with(damage_mark)) text.resize(text.size() - damage_mark.size());
  return text;
}

std::vector<std::string> take_damage(std::vector<std::string>& warnings) {
  std::vector<std::string> damage;
  for (std::string& text : std::exchange(warnings, {})) {
    std::vector<std::string>& list = text.ends_with(damage_mark) ? damage : warnings;
    list.push_back(without_mark(std::move(text)));
  }
  return damage;
}

}  // namespace

Salvage salvage(const std::string& source, ReadOptions options) {
  // A malformed "hf:" name and a pipe are refused with EINVAL too, but say nothing of a model.
  const std::string path = source.starts_with("hf:") ? find_hub_snapshot(source.substr(3)) : source;
  std::error_code ignored;
  const bool is_special = std::filesystem::is_other(path, ignored);

  Salvage result;
  std::string refusal;
  for (const bool partial : {false, true}) {
    options.partial = partial;
    try {
      result.checkpoint = load_checkpoint(path, options);
      break;
    } catch (const Error& error) {
      if (error.code() != EINVAL || is_special) throw;
      refusal = error.what();
    }
  }
  if (result.checkpoint) result.damage = take_damage(result.checkpoint->warnings);
  if (result.damage.empty() && !refusal.empty()) result.damage.push_back(without_mark(refusal));
  return result;
}

Inspection inspect(const Catalog& catalog, const Hierarchy& hierarchy, int progress_fd) {
  const std::vector<uint32_t>& tensors = hierarchy.tensors_in_order();
  ProgressBar progress(progress_fd, catalog.totals().bytes);
  Inspection result;
  const auto size_of = [&](size_t i) { return Numbers(catalog.tensor(tensors[i])).count(); };
  const auto measure = [&](const SurveyPart& part) {
    return read_part(catalog.tensor(tensors[part.item]), part, progress);
  };
  const auto finish = [&](size_t i, const Reading& reading) {
    const Statistics& found = reading.statistics;
    if (!reading.failure.empty()) {
      result.damage.push_back(fmt::format("tensor {} cannot be read: {}",
                                          quote(catalog.full_name(tensors[i])), reading.failure));
    } else if (found.first_nonfinite) {
      result.odd.push_back(
          {tensors[i], Oddity::nonfinite, found.nan, found.inf, *found.first_nonfinite});
    } else if (found.zeros == found.count) {
      result.odd.push_back({tensors[i], found.count > 0 ? Oddity::all_zero : Oddity::empty});
    }
  };
  survey<Reading>(tensors.size(), size_of, measure, finish);
  return result;
}

}  // namespace stfs
