#include "history/history.h"

#include <algorithm>
#include <memory>
#include <unordered_map>
#include <utility>

#include "base/checked.h"
#include "base/text.h"
#include "distributed/names.h"
#include "history/step.h"
#include "runtime/cancellation.h"

namespace stfs::history {
namespace {

constexpr double least_jump = 10;

// The mean of the middle two, where there are two, as in NumPy. NaN if nothing was measured.
double median_change_of(const Track& track) {
  std::vector<double> changes;
  for (const Sample& sample : track.samples) {
    if (std::isfinite(sample.relative())) changes.push_back(sample.relative());
  }
  if (changes.empty()) return NAN;
  std::ranges::sort(changes);
  return (changes[(changes.size() - 1) / 2] + changes[changes.size() / 2]) / 2;
}

std::vector<Jump> jumps_in(std::span<const Track> tracks) {
  std::vector<Jump> jumps;
  for (uint32_t track = 0; track < tracks.size(); ++track) {
    const double median = median_change_of(tracks[track]);
    for (size_t i = 0; i < tracks[track].samples.size(); ++i) {
      const double change = tracks[track].samples[i].relative();
      if (std::isfinite(change) && change > 0 && change >= least_jump * median)
        jumps.push_back({i, track, median > 0 ? change / median : INFINITY});
    }
  }
  std::ranges::stable_sort(jumps, {}, &Jump::checkpoint);
  return jumps;
}

// A checkpoint that has no name in common with the one before, as when only its optimizer was
// saved.
class Unrelated : public Error {
 public:
  explicit Unrelated(const Checkpoint& other)
      : Error(
            EINVAL,
            fmt::format(
                "none of its tensors is named like one of {}; it may be "
                "unfinished, or need strip= or rename=, for which 'safetensors-fs diff' has a hint",
                other.label)) {}
};

class Tracer {
 public:
  Tracer(std::vector<Checkpoint> checkpoints, const Progress& progress)
      : history_{std::move(checkpoints)}, progress_(progress) {}

  History trace() && {
    take_in_from(0);
    if (history_.readable == 1 && unrelated_.size() > 1) start_again_without_the_first();
    if (first_fault_ && history_.readable == 0)
      fail(first_fault_->code(), "no checkpoint can be read: {}", first_fault_->what());
    if (history_.readable + unrelated_.size() > 1 &&
        std::ranges::none_of(history_.tracks, &Track::comparisons)) {
      fail(EINVAL,
           "no checkpoint has a tensor with the name and the shape of one in the checkpoint before "
           "it; 'safetensors-fs diff' shows how two of them differ");
    }
    std::ranges::sort(history_.tracks, natural_less, &Track::name);
    if (std::ranges::all_of(history_.tracks, &Track::is_aside)) {
      for (Track& track : history_.tracks) track.is_aside = false;
    }
    history_.jumps = jumps_in(history_.tracks);
    return std::move(history_);
  }

 private:
  // Where a tensor was last seen.
  struct Sighting {
    uint32_t track;
    uint32_t entry = 0;
    size_t checkpoint = 0;
  };

  void take_in_from(size_t first) {
    for (size_t i = first; i < history_.checkpoints.size(); ++i) {
      std::string& fault = history_.checkpoints[i].fault;
      try {
        fault.clear();
        take_in(i);
      } catch (const Unavailable&) {
        throw;
      } catch (const Unrelated& error) {
        fault = error.what();
        unrelated_.push_back(i);
      } catch (const Error& error) {
        Cancellation::check();
        fault = error.what();
        if (!first_fault_) first_fault_ = error;
      }
    }
  }

  // If all the others are unlike the first, the first is the odd one. Only their headers were read.
  void start_again_without_the_first() {
    const size_t second = std::exchange(unrelated_, {}).front();
    std::vector<Checkpoint> checkpoints = std::move(history_.checkpoints);
    checkpoints[previous_number_].fault = Unrelated(checkpoints[second]).what();
    history_ = {.checkpoints = std::move(checkpoints), .warnings = std::move(history_.warnings)};
    sightings_.clear();
    previous_.reset();
    take_in_from(second);
  }

  void take_in(size_t number) {
    auto catalog = std::make_unique<const Catalog>(history_.checkpoints[number].load());
    for (const Finding& finding : catalog->findings) warn(finding.as_warning());
    for (const std::string& sentence : catalog->unknown_values()) warn(sentence);
    if (catalog->size() == 0) fail(EINVAL, "{} holds no tensor that is shown", catalog->path);
    const size_t left = history_.checkpoints.size() - number;
    progress_.expect(checked_multiply(catalog->add_up().bytes, left).value_or(max_size));

    const std::vector<Reading> readings = read(*catalog);
    for (uint32_t i = 0; i < catalog->size(); ++i) record(number, *catalog, i, readings[i]);
    ++history_.readable;
    previous_ = std::move(catalog);
    previous_number_ = number;
  }

  // A checkpoint is not to blame if the one before it was overwritten meanwhile.
  std::vector<Reading> read(const Catalog& catalog) {
    const std::vector<Succession> tensors = successions_of(catalog);
    if (previous_ && std::ranges::none_of(tensors, &Succession::before))
      throw Unrelated(history_.checkpoints[previous_number_]);
    try {
      return read_step(tensors, progress_);
    } catch (const Error&) {
      if (!drop_previous_if_rewritten()) throw;
    }
    return read_step(successions_of(catalog), progress_);
  }

  bool drop_previous_if_rewritten() {
    if (!previous_) return false;
    try {
      for (const WeightFile* file : previous_->files_and_patches()) file->source->verify();
      return false;
    } catch (const Error& error) {
      history_.checkpoints[previous_number_].fault = error.what();
      previous_.reset();
      return true;
    }
  }

  std::vector<Succession> successions_of(const Catalog& catalog) const {
    std::vector<Succession> tensors;
    tensors.reserve(catalog.size());
    for (const Entry& entry : catalog.entries) {
      Succession& tensor = tensors.emplace_back(Succession{&entry});
      const auto seen = sightings_.find(catalog.full_name(entry));
      if (!previous_ || seen == sightings_.end() || seen->second.checkpoint != previous_number_)
        continue;
      tensor.before = &(*previous_)[seen->second.entry];
      tensor.was_finite =
          history_.tracks[seen->second.track].samples[previous_number_].nonfinite == 0U;
    }
    return tensors;
  }

  void record(size_t number, const Catalog& catalog, uint32_t entry, const Reading& reading) {
    const std::string name = catalog.full_name(catalog[entry]);
    const auto [seen, is_new] =
        sightings_.try_emplace(name, Sighting{static_cast<uint32_t>(history_.tracks.size())});
    if (is_new) history_.tracks.push_back({name, std::vector<Sample>(history_.checkpoints.size())});
    seen->second.entry = entry;
    seen->second.checkpoint = number;

    Track& track = history_.tracks[seen->second.track];
    const DtypeKind kind = kind_of(catalog[entry].dtype());
    track.samples[number] = reading.sample;
    track.comparisons += reading.was_compared ? 1 : 0;
    track.has_changed |= reading.has_changed;
    track.is_aside = is_trainers_key(catalog[entry].name()) || kind == DtypeKind::boolean ||
                     kind == DtypeKind::signed_integer || kind == DtypeKind::unsigned_integer;

    std::optional<Nonfinite>& first = history_.first_nonfinite;
    if (reading.sample.nonfinite > 0U &&
        (!first || (first->checkpoint == number && natural_less(name, first->name))))
      first = Nonfinite{number, name, reading.first_nonfinite};
  }

  void warn(std::string text) {
    if (warned_.insert(text).second) history_.warnings.push_back(std::move(text));
  }

  History history_;
  const Progress& progress_;
  std::unordered_map<std::string, Sighting> sightings_;
  std::set<std::string> warned_;
  std::unique_ptr<const Catalog> previous_;  // The last checkpoint that could be read.
  size_t previous_number_ = 0;
  std::vector<size_t> unrelated_;
  std::optional<Error> first_fault_;
};

}  // namespace

void Sample::add(const Sample& other) {
  const auto join = [](double& norm, double more) {
    if (!std::isnan(more)) norm = std::isnan(norm) ? more : std::hypot(norm, more);
  };
  join(l2, other.l2);
  join(distance, other.distance);
  join(before, other.before);
  if (other.nonfinite) nonfinite = nonfinite.value_or(0) + *other.nonfinite;
}

History trace(std::vector<Checkpoint> checkpoints, const Progress& progress) {
  return Tracer(std::move(checkpoints), progress).trace();
}

}  // namespace stfs::history
