#include "distributed/zero_files.h"

#include "base/text.h"
#include "distributed/checkpoint.h"
#include "distributed/names.h"
#include "format/pickle/children.h"
#include "format/pytorch/reader.h"
#include "format/pytorch/saved_object.h"

namespace stfs {
namespace {

using pickle::Kind;
using pickle::Value;

class StateReader {
 public:
  StateReader(WeightFile& file, Rebuilder& rebuilder) : file_(file), rebuilder_(rebuilder) {}

  ZeroOptimizerFile read_optimizer(Value saved) {
    const Value state = saved.find("optimizer_state_dict");
    const Value stage = state.find("zero_stage");
    ZeroOptimizerFile result;
    result.stage =
        (stage.is(Kind::object) ? stage.object()->arguments[0] : stage).natural().value_or(0);
    if (result.stage < 1 || result.stage > 3) {
      fail(ENOTSUP,
           "{} has no zero_stage of 1, 2 or 3, as when BF16_Optimizer wrote it; the weights are "
           "then in the model_states.pt file beside it, so mount that with -o strip=module.",
           path());
    }
    const Value count = state.find("partition_count");
    result.rank_count = (count.is_container() ? count[0] : count).natural().value_or(0);
    for (const Value& other : count.items()) {
      if (other.natural() == result.rank_count) continue;
      fail(ENOTSUP, "{}: its partition_count differs between groups, as it does for experts",
           path());
    }
    const char* key = result.stage == 3 ? "fp32_flat_groups" : "single_partition_of_fp32_groups";
    if (result.rank_count == 0 || !state.find(key).is_container())
      fail_damaged("{} lacks its partition_count or its {}; save it again", path(), key);
    for (const Value& flat : state.find(key).items()) {
      const StoredTensor& partition = result.partitions.emplace_back(tensor_of(key, flat));
      if (partition.rank != 1 || partition.dtype != Dtype::f32)
        fail(ENOTSUP, "{}: its {} are not flat tensors of F32", path(), key);
    }
    for (const Value& group : state.find("param_alignment_paddings").items()) {
      Shape& paddings = result.paddings.emplace_back();
      for (const Value& padding : paid_for(group).items())
        paddings.push_back(padding.natural().value_or(0));
    }
    for (const Value& group : state.find("param_slice_mappings").items()) {
      for (const auto& [name, address] : paid_for(group).entries()) {
        if (const auto start = paid_for(address).attribute("start").natural())
          result.fragment_starts.emplace(paid_for(name).string(), *start);
      }
    }
    return result;
  }

  ZeroModelFile read_model(Value saved) {
    const Value groups = saved.find("param_shapes");
    if (!groups.is_container())
      fail_damaged("{} has no param_shapes, so the flat partitions have no names", path());
    ZeroModelFile result{.frozen_shapes = shapes_in(saved.find("frozen_param_shapes")),
                         .frozen_fragments = tensors_in(saved.find("frozen_param_fragments")),
                         .module = tensors_in(saved.find("module")),
                         .step = saved.find("global_steps").number()};
    for (const Value& group : groups.items()) result.groups.push_back(shapes_in(group));
    if (!groups.entries().empty()) result.groups.push_back(shapes_in(groups));
    for (const Value& name : saved.find("buffer_names").items())
      result.buffer_names.emplace_back(paid_for(name).string());
    for (const auto& [alias, name] : saved.find("shared_params").entries())
      result.aliases.emplace_back(paid_for(alias).string(), paid_for(name).string());
    return result;
  }

 private:
  // Shared references could make a small pickle ask for any amount of copying.
  Value paid_for(Value value) {
    rebuilder_.budget().spend(value.string().size() + sizeof(Value) * breadth_of(value));
    return value;
  }

  ZeroModelFile::Shapes shapes_in(Value dict) {
    ZeroModelFile::Shapes shapes;
    for (const auto& [name, shape] : paid_for(dict).entries()) {
      check_rank(path(), name.string(), paid_for(shape).items().size());
      try {
        shapes.emplace_back(paid_for(name).string(), parse_axes(shape, "shape"));
      } catch (const Damage& damage) {
        fail_damaged("{}: tensor {} {}", path(), quote(name.string()), damage.what());
      }
    }
    return shapes;
  }

  ZeroModelFile::Tensors tensors_in(Value dict) {
    ZeroModelFile::Tensors tensors;
    for (const auto& [name, value] : paid_for(dict).entries()) {
      if (rebuilder_.is_tensor(value)) {
        tensors.push_back(tensor_of(paid_for(name).string(), value));
      } else if (!value.is_plain()) {
        Findings(file_.findings, false)
            .note_unused("{}: {} is left out: it is not a tensor", path(), quote(name.string()));
      }
    }
    return tensors;
  }

  StoredTensor tensor_of(std::string_view name, Value value) {
    try {
      TorchTensor claimed = rebuilder_.rebuild(value);
      if (claimed.quantiser) fail_unsupported("is quantised");
      check_rank(path(), name, claimed.shape.size());
      rebuilder_.budget().spend(sizeof(Interval) * claimed.shape.size());
      StoredTensor tensor = place(std::move(claimed), file_.arena);
      tensor.name = file_.arena.keep(name);
      return tensor;
    } catch (const Damage& damage) {
      fail_damaged("{}: tensor {} {}; copy or save it again", path(), quote(name), damage.what());
    } catch (const Unsupported& error) {
      fail(ENOTSUP, "{}: tensor {} {}", path(), quote(name), error.what());
    }
  }

  const std::string& path() const { return file_.source->path(); }

  WeightFile& file_;
  Rebuilder& rebuilder_;
};

template <class State>
State read_state(WeightFile& file, Reserve& reserve, State (StateReader::*read)(Value)) {
  const Source& source = *file.source;
  const std::string start = source.read_string(0, std::min(source.size(), KiB));
  if (recognise_pytorch(start) != read_pytorch_zip) {
    if (!is_weight_file(source)) refuse_unrecognised(source, start);
    fail_damaged("{} is not a zip that torch.save wrote, as ZeRO's files are", source.path());
  }
  file.format = format_with_extension("pt");
  file.has_unshown_state = true;
  Findings findings(file.findings, false);
  const std::optional<NumberedName> rank = number_after("zero_pp_rank", source.path());
  State state;
  visit_pytorch_zip(file, findings, reserve, [&](Value saved, Rebuilder& rebuilder) {
    state = (StateReader(file, rebuilder).*read)(saved);
    // Every rank repeats the run's plain values.
    if (std::is_same_v<State, ZeroModelFile> && (!rank || rank->number == 0))
      collect_plain_values(saved, rebuilder, file, findings, reserve.metadata);
  });
  keep_metadata_from_exports(file);
  source.verify();
  return state;
}

}  // namespace

ZeroOptimizerFile read_zero_optimizer_file(WeightFile& file, Reserve& reserve) {
  return read_state(file, reserve, &StateReader::read_optimizer);
}

ZeroModelFile read_zero_model_file(WeightFile& file, Reserve& reserve) {
  return read_state(file, reserve, &StateReader::read_model);
}

}  // namespace stfs
