// ZeRO keeps the F32 weights in flat partitions, one for each rank, and their names and shapes in
// the model's file. Every piece is a stretch of a flat tensor.
#include <set>
#include <unordered_map>

#include "base/checked.h"
#include "base/text.h"
#include "distributed/checkpoint.h"
#include "distributed/names.h"
#include "distributed/zero_files.h"

namespace stfs {
namespace {

// A tensor that is joined as one axis, from stretches that follow one another.
class FlatTensor {
 public:
  FlatTensor(std::string_view name, Dtype dtype, Shape shape)
      : count_(element_count(shape).value_or(max_size)),
        list_(name, dtype, {count_}),
        shape_(std::move(shape)) {}

  uint64_t count() const { return count_; }
  uint64_t missing() const { return count_ - filled_; }
  void reject(std::string reason) { list_.reject(std::move(reason)); }

  // Takes `length` elements of a flat tensor, less whatever is padding after the last.
  void append(const StoredTensor& flat, uint64_t first, uint64_t length) {
    length = std::min(length, missing());
    if (length == 0) return;
    list_.add({&filled_, 1}, {&length, 1}, flat.storage->source());
    stretches_.push_back({flat, Run{static_cast<int64_t>(first), length}});
    filled_ += length;
  }

  void join(Checkpoint& checkpoint) && {
    if (!element_count(shape_)) reject("has a shape that overflows");
    Tensor* whole = checkpoint.add(std::move(list_), [all = std::move(stretches_)](uint32_t i) {
      Tensor stretch = all[i].flat.tensor();
      stretch.layout.select(0, {&all[i].positions, 1});
      return stretch;
    });
    if (whole != nullptr) whole->layout = Layout::row_major(shape_);
  }

 private:
  struct Stretch {
    StoredTensor flat;
    Run positions;
  };

  uint64_t count_;
  uint64_t filled_ = 0;
  PieceList list_;
  Shape shape_;
  std::vector<Stretch> stretches_;
};

// Flat tensors end to end, taken from the front.
class FlatStream {
 public:
  using Visitor = FunctionRef<void(size_t part, uint64_t first, uint64_t length)>;

  std::vector<StoredTensor> parts;

  // False if too few are left.
  bool take(uint64_t count, Visitor visit) {
    for (; count > 0 && part_ < parts.size(); ++part_, taken_ = 0) {
      const uint64_t length = std::min(count, parts[part_].shape()[0] - taken_);
      if (length > 0) visit(part_, taken_, length);
      taken_ += length;
      count -= length;
      if (count == 0) break;
    }
    return count == 0;
  }

  uint64_t take_rest() {
    uint64_t rest = 0;
    take(max_size, [&](size_t, uint64_t, uint64_t length) { rest += length; });
    return rest;
  }

 private:
  size_t part_ = 0;
  uint64_t taken_ = 0;
};

class ZeroReader {
 public:
  explicit ZeroReader(const CheckpointSite& site)
      : site_(site), checkpoint_(site.folder.path(), site.findings) {}

  Checkpoint read(std::span<const std::string> names) && {
    read_files(names);
    check_ranks();
    if (stage_ == 3) refuse_copied_ranks();
    stage_ == 3 ? join_stage_3() : join_stages_1_and_2();
    join_frozen();
    add_rest_of_module();
    return std::move(checkpoint_);
  }

 private:
  template <class State>
  struct Rank {
    State state;
    const Source* file;
  };

  void read_files(std::span<const std::string> names) {
    std::vector<WeightFile> files(names.size());
    std::vector<ZeroOptimizerFile> optimizers(names.size());
    std::vector<ZeroModelFile> models(names.size());
    std::vector<std::string> failures(names.size());
    site_.for_each_file(names.size(), [&](size_t i) {
      try {
        files[i].source = site_.folder.open(names[i]);
        if (zero_name(names[i]).value().is_optimizer) {
          optimizers[i] = read_zero_optimizer_file(files[i], site_.reserve);
        } else {
          models[i] = read_zero_model_file(files[i], site_.reserve);
        }
      } catch (const Damage& damage) {
        if (!site_.partial) throw;
        failures[i] = damage.what();
      }
    });
    for (size_t i = 0; i < names.size(); ++i) {
      if (!failures[i].empty()) {
        site_.findings.damage("{}", failures[i]);
        continue;
      }
      const ZeroName name = zero_name(names[i]).value();
      const Source* file = checkpoint_.files.emplace_back(std::move(files[i])).source.get();
      const uint64_t rank = name.rank.value_or(0);
      const bool is_new =
          name.is_optimizer
              ? optimizers_
                    .try_emplace(rank, Rank<ZeroOptimizerFile>{std::move(optimizers[i]), file})
                    .second
              : models_.try_emplace(rank, Rank<ZeroModelFile>{std::move(models[i]), file}).second;
      if (!is_new) refuse_mix(*file, "another file is there for its rank");
      part_ = name.tensor_parallel_rank;
    }
  }

  void check_ranks() {
    if (optimizers_.empty() || !models_.contains(0)) {
      fail_damaged("{}: rank 0's {} file is missing or damaged, and ZeRO's weights need it",
                   site_.folder.path(),
                   optimizers_.empty() ? "optim_states.pt" : "model_states.pt");
    }
    const ZeroOptimizerFile& first = optimizers_.begin()->second.state;
    stage_ = first.stage;
    rank_count_ = first.rank_count;
    check_shard_count(site_.folder.path(), rank_count_);
    for (const auto& [rank, own] : optimizers_) {
      if (rank >= rank_count_ || own.state.rank_count != rank_count_ || own.state.stage != stage_)
        refuse_mix(*own.file,
                   fmt::format("rank 0 is of stage {} on {}", stage_, plural(rank_count_, "rank")));
    }
    for (const auto& [rank, own] : models_) {
      if (rank >= rank_count_ || own.state.step != model().step ||
          own.state.groups != model().groups)
        refuse_mix(*own.file, fmt::format("rank 0 is of step {} on {}", model().step,
                                          plural(rank_count_, "rank")));
    }
    for (uint64_t rank = 0; rank < rank_count_; ++rank) {
      const bool has_optimizer = optimizers_.contains(rank);
      if (has_optimizer && (stage_ < 3 || models_.contains(rank))) continue;
      site_.findings.damage(
          "{}: the file of rank {} of {} is missing or damaged, whose name ends with "
          "zero_pp_rank_{}_{}_{}_states.pt; copy it",
          site_.folder.path(), rank, rank_count_, rank, part_, has_optimizer ? "model" : "optim");
    }
    uint64_t parameters = model().frozen_shapes.size();
    for (const ZeroModelFile::Shapes& group : model().groups) parameters += group.size();
    check_piece_count(site_.folder.path(), parameters * (stage_ == 3 ? rank_count_ : 1));
  }

  // Nothing in a file of stage 3 says whose it is, but no two ranks have the same CRCs.
  void refuse_copied_ranks() const {
    std::map<std::vector<uint32_t>, const Source*> seen;
    for (const WeightFile& file : checkpoint_.files) {
      const Source& source = *file.source;
      if (!source.path().ends_with("optim_states.pt")) continue;
      std::vector<uint32_t> crcs;
      for (const Checksum& member : file.list_checksums(source)) crcs.push_back(member.crc);
      const auto [earlier, is_new] = seen.try_emplace(std::move(crcs), &source);
      if (!is_new && !earlier->first.empty())
        refuse_mix(source, "it is a copy of " + earlier->second->path());
    }
  }

  // Each group's parameters follow one another through all ranks' partitions.
  void join_stages_1_and_2() {
    for (size_t group = 0; group < model().groups.size(); ++group) {
      FlatStream stream;
      for (uint64_t rank = 0; optimizers_.contains(rank); ++rank) {
        const auto& [state, file] = optimizers_.at(rank);
        if (state.partitions.size() != model().groups.size())
          refuse_mix(*file, "the model has " + plural(model().groups.size(), "group"));
        stream.parts.push_back(state.partitions[group]);
      }
      const std::vector<Shape>& paddings = optimizers_.begin()->second.state.paddings;
      const ZeroModelFile::Shapes& shapes = model().groups[group];
      if (!paddings.empty() &&
          (group >= paddings.size() || paddings[group].size() != shapes.size()))
        refuse_sizes();
      bool is_enough = true;
      for (size_t i = 0; i < shapes.size(); ++i) {
        FlatTensor tensor(shapes[i].first, Dtype::f32, shapes[i].second);
        is_enough &= stream.take(tensor.count(), [&](size_t rank, uint64_t first, uint64_t length) {
          check_fragment(rank, shapes[i].first, first);
          tensor.append(stream.parts[rank], first, length);
        });
        if (!is_enough && stream.parts.size() == rank_count_) refuse_sizes();
        if (!paddings.empty()) stream.take(paddings[group][i], [](size_t, uint64_t, uint64_t) {});
        add(shapes[i].first, std::move(tensor));
      }
      if (stream.take_rest() >= 2 * rank_count_) refuse_sizes();
    }
  }

  // A file that was copied or renamed to another rank has the right sizes, and the wrong fragments.
  void check_fragment(uint64_t rank, std::string_view name, uint64_t first) const {
    const auto& [state, file] = optimizers_.at(rank);
    const auto stated = state.fragment_starts.find(name);
    if (stated == state.fragment_starts.end() || stated->second == first) return;
    refuse_mix(*file, fmt::format("its part of {} should start at element {}", quote(name), first));
  }

  // Each parameter is padded and cut by itself, and takes the same stretch of every rank.
  void join_stage_3() {
    std::vector<FlatStream> streams;
    for (uint64_t rank = 0; optimizers_.contains(rank); ++rank)
      streams.emplace_back().parts = optimizers_.at(rank).state.partitions;
    for (const ZeroModelFile::Shapes& group : model().groups) {
      for (const auto& [name, shape] : group) {
        FlatTensor tensor(name, Dtype::f32, shape);
        for (FlatStream& stream : streams) {
          const auto append = [&](size_t part, uint64_t first, uint64_t length) {
            tensor.append(stream.parts[part], first, length);
          };
          if (!stream.take(divide_up(tensor.count(), rank_count_), append)) refuse_sizes();
        }
        add(name, std::move(tensor));
      }
    }
    for (FlatStream& stream : streams) {
      if (stream.take_rest() > 0) refuse_sizes();
    }
  }

  void join_frozen() {
    std::vector<std::unordered_map<std::string_view, const StoredTensor*>> fragments;
    for (uint64_t rank = 0; models_.contains(rank); ++rank) {
      auto& by_name = fragments.emplace_back();
      for (const StoredTensor& fragment : models_.at(rank).state.frozen_fragments)
        by_name.emplace(fragment.name, &fragment);
    }
    for (const auto& [name, shape] : model().frozen_shapes) {
      const auto first = fragments[0].find(name);
      if (first == fragments[0].end()) continue;  // The module may still have it.
      if (stage_ < 3) {
        add_whole(*first->second, first->second->dtype, shape);
        continue;
      }
      FlatTensor tensor(name, first->second->dtype, shape);
      const Shape expected{divide_up(tensor.count(), rank_count_)};
      for (const auto& by_name : fragments) {
        const auto own = by_name.find(name);
        if (own == by_name.end() || own->second->dtype != first->second->dtype ||
            !std::ranges::equal(own->second->shape(), expected)) {
          tensor.reject(
              fmt::format("should have a fragment of {} in each rank", bracketed(expected)));
          break;
        }
        tensor.append(*own->second, 0, expected[0]);
      }
      add(name, std::move(tensor));
    }
  }

  // Buffers, tied names, and the frozen parameters that only the module has.
  void add_rest_of_module() {
    const std::set<std::string_view> buffers(model().buffer_names.begin(),
                                             model().buffer_names.end());
    std::map<std::string_view, std::string_view> aliases(model().aliases.begin(),
                                                         model().aliases.end());
    const auto place_of = [](const StoredTensor& tensor) {
      return std::tuple(tensor.storage, tensor.offset, tensor.is_strided,
                        Shape(tensor.shape().begin(), tensor.shape().end()));
    };
    std::map<decltype(place_of({})), std::string_view> parameter_at;
    for (const StoredTensor& tensor : model().module) {
      if (stage_ < 3 && names_.contains(tensor.name) && element_count(tensor.shape()) != 0)
        parameter_at.emplace(place_of(tensor), tensor.name);
    }
    for (const StoredTensor& tensor : model().module) {
      if (names_.contains(tensor.name) || aliases.contains(tensor.name)) continue;
      const Shape shape(tensor.shape().begin(), tensor.shape().end());
      if (buffers.contains(tensor.name)) {
        const bool is_float = kind_of(tensor.dtype) == DtypeKind::floating;
        add_whole(tensor, is_float ? Dtype::f32 : tensor.dtype, shape);
      } else if (const auto tied = parameter_at.find(place_of(tensor));
                 tied != parameter_at.end()) {
        aliases.emplace(tensor.name, tied->second);  // Older versions do not list these.
      } else if (stage_ < 3 || element_count(shape) != 0) {
        add_whole(tensor, tensor.dtype, shape);
      }
    }
    for (const auto& [alias, name] : aliases) add_alias(alias, name);
    const auto report_if_lost = [&](std::string_view name) {
      if (!names_.try_emplace(name).second) return;
      site_.findings.omit_tensor(std::string(name),
                                 "{}: tensor {} is left out: no file holds its values",
                                 checkpoint_.path(), quote(name));
    };
    for (const StoredTensor& tensor : model().module) report_if_lost(tensor.name);
    for (const auto& [name, shape] : model().frozen_shapes) report_if_lost(name);
  }

  void add_alias(std::string_view alias, std::string_view name) {
    const auto original = names_.find(name);
    if (original == names_.end() || !original->second || names_.contains(alias)) return;
    Tensor same = checkpoint_.tensors[*original->second].tensor;
    names_.emplace(alias, original->second);
    checkpoint_.tensors.push_back({std::string(alias), std::move(same)});
  }

  void add_whole(const StoredTensor& stored, Dtype dtype, const Shape& shape) {
    PieceList list(stored.name, dtype, shape);
    list.add(Shape(stored.rank), stored.shape(), stored.storage->source());
    record(stored.name, [&] {
      checkpoint_.add(std::move(list), [stored, dtype](uint32_t) {
        Tensor tensor = stored.tensor();
        if (tensor.dtype() != dtype) tensor.convert_to(dtype);
        return tensor;
      });
    });
  }

  void add(std::string_view name, FlatTensor tensor) {
    record(name, [&] { std::move(tensor).join(checkpoint_); });
  }

  void record(std::string_view name, FunctionRef<void()> add_to_checkpoint) {
    const auto [known, is_new] = names_.try_emplace(name);
    if (!is_new) fail_damaged("{} lists {} twice", models_.at(0).file->path(), quote(name));
    const size_t position = checkpoint_.tensors.size();
    add_to_checkpoint();
    if (checkpoint_.tensors.size() > position) known->second = position;
  }

  const ZeroModelFile& model() const { return models_.at(0).state; }

  [[noreturn]] void refuse_mix(const Source& file, std::string_view evidence) const {
    fail_damaged("{} is from another save or rank: {}; keep the files of one save", file.path(),
                 evidence);
  }

  [[noreturn]] void refuse_sizes() const {
    fail_damaged(
        "{}: the ranks' partitions do not have the size that the param_shapes of {} add up to; "
        "the files are from different saves, or the weights were offloaded elsewhere",
        site_.folder.path(), models_.at(0).file->path());
  }

  const CheckpointSite& site_;
  Checkpoint checkpoint_;
  std::map<uint64_t, Rank<ZeroOptimizerFile>> optimizers_;
  std::map<uint64_t, Rank<ZeroModelFile>> models_;
  std::string part_;
  uint64_t stage_ = 0;
  uint64_t rank_count_ = 0;
  // The names that are accounted for, and the position of each that is shown.
  std::unordered_map<std::string_view, std::optional<size_t>> names_;
};

}  // namespace

Checkpoint read_zero(const CheckpointSite& site, std::span<const std::string> names) {
  return ZeroReader(site).read(names);
}

}  // namespace stfs
