#include "format/pytorch/rank_share.h"

#include <algorithm>

#include "base/checked.h"
#include "base/text.h"
#include "format/pickle/children.h"

namespace stfs {
namespace {

using pickle::Kind;
using pickle::Value;

std::string_view class_name(std::string_view global) {
  return after_last('.', global).substr(0, 80);
}

// One axis of the mesh of ranks, and what it does to the tensor.
struct MeshAxis {
  uint64_t size;
  std::optional<uint64_t> cuts;  // The tensor's axis. Nothing if it replicates.
  std::optional<uint64_t> split_factor;
};

class ShareReader {
 public:
  ShareReader(Rebuilder& rebuilder, Budget& budget, Arena& axes)
      : rebuilder_(rebuilder), budget_(budget), axes_(axes) {}

  RankShare read(Value call) {
    const std::string_view type = class_name(call[1].global());
    if (!is_one_of(type, {"DTensor", "ShardedTensor"}))
      fail_unsupported("is a {}, which is not known here", type);
    const std::optional<Dtype> dtype = Rebuilder::dtype_named(call[2][1]).dtype;
    if (!dtype || is_packed(*dtype)) fail_unsupported("is in pieces of a packed dtype");
    share_ = {*dtype, axes_in(call[2][2], "shape")};
    type == "DTensor" ? read_dtensor(call[3][1].is_container() ? call[3][1] : call[3])
                      : read_sharded_tensor(call[3]);
    return std::move(share_);
  }

 private:
  // Shared references could make a small pickle ask for each search very many times.
  Value attribute(Value instance, std::string_view name) {
    budget_.spend(breadth_of(instance));
    return instance.attribute(name);
  }

  // Some attributes have had a leading underscore in some versions.
  Value attribute_either_way(Value instance, std::string_view with_underscore) {
    const Value found = attribute(instance, with_underscore);
    return found.is(Kind::missing) ? attribute(instance, with_underscore.substr(1)) : found;
  }

  Shape axes_in(Value tuple, std::string_view what) {
    Shape axes = parse_axes(tuple, what);
    budget_.spend(axes.size() * sizeof(uint64_t));
    if (axes.size() > max_rank) fail_unsupported("has more than {} axes", max_rank);
    return axes;
  }

  void add_piece(Shape start, const Shape& sizes, Value local) {
    TorchTensor claimed = rebuilder_.rebuild(local);
    if (claimed.quantiser) fail_unsupported("is in quantised pieces");
    if (element_count(sizes) == 0 && element_count(claimed.shape) == 0) return;
    if (claimed.shape != sizes) {
      fail_damaged("should have a piece of shape {} in this rank, but has {}", bracketed(sizes),
                   bracketed(claimed.shape));
    }
    const StoredTensor values = place(std::move(claimed), axes_);
    share_.dtype = values.converted_to.value_or(values.dtype);
    share_.pieces.push_back({std::move(start), values});
  }

  // The state is (this rank's shards, all shards' boxes, the process group, ...).
  void read_sharded_tensor(Value state) {
    const size_t shard_count = attribute(state[1], "shards_metadata").items().size();
    share_.fewest_ranks = attribute(state[2], "global_world_size").natural().value_or(0);
    share_.plan =
        fmt::format("{} in a world of {}", plural(shard_count, "shard"), share_.fewest_ranks);
    for (const Value& shard : state[0].items()) {
      budget_.spend(sizeof(RankShare::Piece));
      const Value box = attribute(shard, "metadata");
      add_piece(axes_in(attribute(box, "shard_offsets"), "shard's offsets"),
                axes_in(attribute(box, "shard_sizes"), "shard's sizes"),
                attribute(shard, "tensor"));
    }
  }

  void read_dtensor(Value state) {
    budget_.spend(breadth_of(state));
    const Value spec = state.find("_spec");
    const Value mesh = attribute(spec, "mesh");
    const std::vector<MeshAxis> axes =
        read_placements(attribute(spec, "placements"), shape_of(mesh));
    note_ranks_of(mesh);

    const Value coordinates = attribute(mesh, "_coordinate_on_dim");
    if (coordinates.is(Kind::none))  // This rank is not on the tensor's mesh.
      return add_piece({}, {0}, state.find("_local_tensor"));
    const Shape here = axes_in(coordinates, "place on its mesh");
    if (!std::ranges::equal(here, axes, std::less(), {}, &MeshAxis::size))
      fail_damaged("is at {}, which is not on its mesh", bracketed(here));

    Shape start(share_.shape.size());
    Shape sizes = share_.shape;
    for (size_t axis = 0; axis < sizes.size(); ++axis) {
      for (const uint64_t cut : order_of_cuts(axis, axes, attribute(spec, "shard_order"))) {
        const uint64_t part = divide_up(sizes[axis], axes[cut].size);
        const uint64_t skipped = std::min(sizes[axis], part * here[cut]);
        start[axis] += skipped;
        sizes[axis] = std::min(part, sizes[axis] - skipped);
      }
    }
    add_piece(std::move(start), sizes, state.find("_local_tensor"));
  }

  Shape shape_of(Value mesh) {
    const Value layout = attribute(mesh, "_layout");
    if (layout.is(Kind::missing)) {
      const Value ranks = attribute(mesh, "mesh");
      if (!rebuilder_.is_tensor(ranks)) fail_unsupported("has a mesh that is not known here");
      return rebuilder_.rebuild(ranks).shape;
    }
    const Value flat_axes = attribute(layout, "axes");
    const Value all = flat_axes.is_container() ? flat_axes : attribute(layout, "shape");
    if (!all.is_container() || all.items().size() > max_rank)
      fail_unsupported("has a mesh that is not known here");
    Shape shape;
    for (const Value& axis : all.items())
      shape.push_back(product_of(flat_axes.is_container() ? attribute(axis, "shape") : axis));
    return shape;
  }

  // Of a number, or of nested tuples of them.
  uint64_t product_of(Value sizes, size_t depth = 0) {
    budget_.spend(sizeof sizes);
    std::optional<uint64_t> product = sizes.is(Kind::tuple) && depth < 8 ? 1 : sizes.natural();
    for (size_t i = 0; product && i < sizes.items().size(); ++i)
      product = checked_multiply(*product, product_of(sizes[i], depth + 1));
    if (!product) fail_damaged("has a mesh whose size is not a count");
    return *product;
  }

  // A sub-mesh knows the numbers of its own ranks, and in newer versions those of the whole run.
  void note_ranks_of(Value mesh) {
    for (const char* name : {"_flatten_rank_map", "_flatten_mesh_list"}) {
      const std::span<const Value> ranks = attribute(mesh, name).items();
      if (ranks.empty()) continue;
      const uint64_t last = std::max(ranks.front().natural(), ranks.back().natural()).value_or(0);
      share_.fewest_ranks = std::max({share_.fewest_ranks, uint64_t{ranks.size()}, last + 1});
    }
  }

  std::vector<MeshAxis> read_placements(Value placements, const Shape& mesh) {
    if (placements.items().size() != mesh.size() || element_count(mesh).value_or(0) == 0)
      fail_damaged("should have a placement for each axis of its mesh, {}", bracketed(mesh));
    share_.fewest_ranks = *element_count(mesh);
    share_.plan = "a mesh of " + bracketed(mesh);
    std::vector<MeshAxis> axes;
    for (const Value& placement : placements.items()) {
      MeshAxis& axis = axes.emplace_back(MeshAxis{mesh[axes.size()]});
      const std::string_view type = class_name(placement.type());
      share_.plan += fmt::format(", {}", type);
      if (type == "Replicate") continue;
      if (type.ends_with("Partial"))
        fail_damaged("has a Partial placement: each rank holds only a term of an unfinished sum");
      if (!is_one_of(type, {"Shard", "_StridedShard"}))
        fail_unsupported("has the placement {}, which is not known here", quote(type));
      const Value dim = attribute(placement, "dim");
      axis.cuts = dim.number() + (dim.number() < 0 ? std::ssize(share_.shape) : 0);
      if (!dim.is(Kind::integer) || *axis.cuts >= share_.shape.size())
        fail_damaged("is cut along an axis that it does not have");
      if (type == "_StridedShard")
        axis.split_factor = attribute_either_way(placement, "_split_factor").natural().value_or(0);
      share_.plan += fmt::format("({})", *axis.cuts);
    }
    return axes;
  }

  // The axes of the mesh that cut this axis of the tensor, from the coarsest cut to the finest.
  Shape order_of_cuts(size_t tensor_axis, std::span<const MeshAxis> axes, Value stated) {
    Shape order;
    bool is_strided = false;
    for (size_t i = axes.size(); i-- > 0;) {
      if (axes[i].cuts != tensor_axis) continue;
      // A strided shard cuts after the later axes whose sizes multiply to its factor.
      is_strided |= axes[i].split_factor.has_value();
      auto after = order.begin();
      uint64_t parts = 1;
      while (parts < axes[i].split_factor.value_or(1) && after != order.end())
        parts *= axes[*after++].size;
      if (parts != axes[i].split_factor.value_or(1))
        fail_unsupported("has a strided shard that is not one box of the whole");
      order.insert(after, i);
    }
    budget_.spend(stated.items().size());
    for (const Value& entry : is_strided ? std::span<const Value>() : stated.items()) {
      const Value fields = entry.is(Kind::object) ? entry.object()->arguments : entry;
      if (fields[0].natural() != tensor_axis) continue;
      Shape stated_order = axes_in(fields[1], "shard_order");
      if (!std::ranges::is_permutation(stated_order, order))
        fail_damaged("has a shard_order that contradicts its placements");
      return stated_order;
    }
    return order;
  }

  Rebuilder& rebuilder_;
  Budget& budget_;
  Arena& axes_;
  RankShare share_{};
};

}  // namespace

RankShare read_rank_share(Value call, Rebuilder& rebuilder, Budget& budget, Arena& axes) {
  return ShareReader(rebuilder, budget, axes).read(call);
}

}  // namespace stfs
