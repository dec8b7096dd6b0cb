// What became of each tensor over a training run. Each checkpoint is read beside the one before it,
// so two are open at a time, and each is read twice at most. What is kept is a `Sample` for each
// tensor and checkpoint, whatever their sizes.
#pragma once

#include <cmath>
#include <functional>

#include "catalog/catalog.h"

namespace stfs::history {

struct Checkpoint {
  std::string path;
  std::function<Catalog()> load;  // With its edits.
  std::string label;              // What tells its path from the others'.
  std::string fault;              // Why it could not be read; empty if it was.
};

// The checkpoints that `find_series` gave for a folder, and those that a user lists. Each function
// keeps references to the options.
std::vector<Checkpoint> checkpoints_in(const FolderPtr& folder,
                                       std::span<const Folder::Item> series,
                                       const ReadOptions& read, const EditOptions& edit);
std::vector<Checkpoint> checkpoints_at(std::span<const std::string> sources,
                                       const ReadOptions& read, const EditOptions& edit);

// A tensor in one checkpoint, or several tensors taken together. Norms are over finite values, and
// are NaN where there is none.
struct Sample {
  double l2 = NAN;
  double distance = NAN;  // The norm of the difference from the readable checkpoint before.
  double before = NAN;    // The norm of that one, over the same positions.
  std::optional<uint64_t> nonfinite;

  // Infinite if the tensor was all zeros, and no longer is.
  double relative() const { return distance == 0 ? 0 : distance / before; }
  void add(const Sample& other);
};

struct Track {
  std::string name;             // After "COMPONENT/", if it has one.
  std::vector<Sample> samples;  // One for each checkpoint.
  size_t comparisons = 0;       // How often the checkpoint before had it too, in the same shape.
  bool has_changed = false;
  // Integers and an optimizer's state would swamp the weights in a total, if there are any weights.
  bool is_aside = false;
};

struct Jump {
  size_t checkpoint;
  uint32_t track;
  double factor;  // Over the tensor's median change; infinite if that is 0.
};

struct Nonfinite {
  size_t checkpoint;
  std::string name;
  Shape position;
};

struct History {
  std::vector<Checkpoint> checkpoints;
  std::vector<Track> tracks;  // In the natural order of their names.
  std::vector<Jump> jumps;    // By checkpoint, then by track.
  std::optional<Nonfinite> first_nonfinite;
  std::vector<std::string> warnings;
  size_t readable = 0;

  // Of fewer than three changes, none can be ten times their median.
  bool could_show_jumps() const { return readable > 3; }
  bool is_compared_throughout(const Track& track) const {
    return track.comparisons + 1 == readable;
  }
  bool is_frozen(const Track& track) const {
    return readable > 1 && is_compared_throughout(track) && !track.has_changed;
  }
};

// Told how many bytes are thought to be left, and then, from any thread, of those that are read.
struct Progress {
  std::function<void(uint64_t)> expect = [](uint64_t) {};
  std::function<void(uint64_t)> advance = [](uint64_t) {};
};

// A checkpoint that cannot be read, or that shares no name with the others, gets its `fault`, and
// the others go on. Fails if none can be read, or if those that can have no tensor in common.
History trace(std::vector<Checkpoint> checkpoints, const Progress& progress);

}  // namespace stfs::history
