"""Writes distributed checkpoints, sound or not, with the standard library alone."""

import itertools
import json
import math
import pickle

from support.checkpoints import Call, Global, Storage, as_zip, dumps, saved, view, write
from support.models import BITS, Tensor, write_model

DCP = "torch.distributed.checkpoint"
TORCH_DTYPES = {"F32": "float32", "BF16": "bfloat16", "I64": "int64", "U8": "uint8"}


def dtype_of(tensor):
    return Global(f"torch.{TORCH_DTYPES[tensor.dtype]}")


def size(numbers):
    return Call("torch.Size", (tuple(numbers),))


def part_of(tensor, start, sizes):
    width, data = BITS[tensor.dtype] // 8, bytearray()
    for position in itertools.product(*(range(a, a + n) for a, n in zip(start, sizes))):
        index = sum(at * math.prod(tensor.shape[i + 1 :]) for i, at in enumerate(position))
        data += tensor.data[index * width : (index + 1) * width]
    return Tensor(tensor.dtype, list(sizes), bytes(data))


def chunk(length, parts, number):
    """(start, size), as torch.chunk cuts."""
    step = -(-length // parts)
    start = min(step * number, length)
    return start, min(step, length - start)


def cut(tensor, parts, number, axis=0):
    """(start, piece). A scalar is whole in each rank."""
    start, sizes = [0] * len(tensor.shape), list(tensor.shape)
    if sizes:
        start[axis], sizes[axis] = chunk(sizes[axis], parts, number)
    return start, part_of(tensor, start, sizes)


def dcp_metadata(tensors, places, values=()):
    """`places` is a list of (name, start, sizes, storage info)."""
    entries = {name: Call(f"{DCP}.metadata.BytesStorageMetadata") for name in values}
    for name, tensor in tensors.items():
        chunks = [
            Call(f"{DCP}.metadata.ChunkStorageMetadata", (), {"offsets": size(a), "sizes": size(n)})
            for own, a, n, _ in places
            if own == name
        ]
        properties = Call(f"{DCP}.metadata.TensorProperties", (), (dtype_of(tensor), None))
        state = {"properties": properties, "size": size(tensor.shape), "chunks": chunks}
        entries[name] = Call(f"{DCP}.metadata.TensorStorageMetadata", (), state)
    storage = {}
    for name, start, _, info in places:
        index = {"fqn": name, "index": None} | ({} if name in values else {"offset": size(start)})
        key = Call(f"{DCP}.metadata.MetadataIndex", (), index)
        storage[key] = Call(f"{DCP}.filesystem._StorageInfo", (), info)
    state = {"state_dict_metadata": entries, "storage_data": storage}
    return dumps(Call(f"{DCP}.metadata.Metadata", (), state), pickle.DEFAULT_PROTOCOL)


def write_dcp(folder, tensors, ranks=2, axis=0, values=None, by_rank=False, change=None):
    """`change` may alter the list of places before the metadata is written."""
    values, listed = values or {}, []
    for rank in range(ranks):
        file, data, places = f"__{rank}_0.distcp", b"", []
        items = [(name, (), (), value) for name, value in values.items() if rank == 0]
        for name, tensor in tensors.items():
            if tensor.shape or by_rank or rank == 0:
                start, piece = cut(tensor, ranks, rank, min(axis, len(tensor.shape) - 1))
                items += [(name, start, piece.shape, saved(piece))] * (piece.size > 0)
        for name, start, sizes, value in items:
            offset, data = len(data), data + as_zip(value)
            info = {"relative_path": file, "offset": offset, "length": len(data) - offset}
            places.append((name, start, sizes, info))
        write(folder / file, data)
        listed += places
        if by_rank:
            write(folder / f"__{rank}.metadata", dcp_metadata(tensors, places, values))
    if not by_rank:
        write(folder / ".metadata", dcp_metadata(tensors, (change or list)(listed), values))
    return folder


def placement(kind, **state):
    return Call(f"torch.distributed.tensor.placement_types.{kind}", (), state)


def distributed_tensor(kind, whole, state):
    arguments = (Global(kind), dtype_of(whole), tuple(whole.shape))
    rebuild = Global("torch._utils._rebuild_wrapper_subclass")
    return Call("torch._tensor._rebuild_from_type_v2", (rebuild, Global(kind), arguments, state))


def dtensor(whole, local, mesh, here, placements, **more):
    ranks = view(Storage("I32", bytes(4 * math.prod(mesh))), mesh)
    mesh_state = {"mesh": ranks, "_coordinate_on_dim": here and list(here)}
    mesh = Call("torch.distributed.device_mesh.DeviceMesh", (), mesh_state)
    state = {"mesh": mesh, "placements": tuple(placements)} | more
    spec = Call("torch.distributed.tensor._dtensor_spec.DTensorSpec", (), state)
    slots = {"_local_tensor": saved(local), "_spec": spec}
    return distributed_tensor("torch.distributed.tensor.DTensor", whole, (None, slots))


def by_rows(whole, ranks, rank):
    return dtensor(whole, cut(whole, ranks, rank)[1], [ranks], [rank], [placement("Shard", dim=0)])


def sharded_tensor(whole, ranks, rank):
    start, piece = cut(whole, ranks, rank)
    box = Call("a.ShardMetadata", (), (None, {"shard_offsets": start, "shard_sizes": piece.shape}))
    shards = [Call("a.Shard", (), (None, {"tensor": saved(piece), "metadata": box}))]
    group = Call("a.ProcessGroupState", (), {"global_rank": rank, "global_world_size": ranks})
    kind = "torch.distributed._shard.sharded_tensor.api.ShardedTensor"
    return distributed_tensor(kind, whole, (shards, Call("a.Metadata", (), {}), group))


def write_ranks(
    folder, tensors, ranks=2, name="model_world_size_{ranks}_rank_{}.pt", share=by_rows
):
    for rank in range(ranks):
        state = {key: share(t, ranks, rank) if t.shape else saved(t) for key, t in tensors.items()}
        write(folder / name.format(rank, ranks=ranks), as_zip(state))
    return folder


def write_sharded_safetensors(folder, tensors, ranks=2, axis=0):
    for rank in range(ranks):
        cuts = {n: cut(t, ranks, rank, min(axis, len(t.shape) - 1)) for n, t in tensors.items()}
        info = {name: {"saved_offsets": start} for name, (start, _) in cuts.items()}
        path = folder / f"shard-{rank + 1:05}-model-00001-of-00001.safetensors"
        pieces = {name: piece for name, (_, piece) in cuts.items()}
        write_model(path, pieces, {"DCP_SHARDING_INFO": json.dumps(info)})
    return folder


def flat(data):
    return saved(Tensor("F32", [len(data) // 4], data))


def write_zero(folder, tensors, ranks=2, stage=3, part=0, model=None, optimizer=None):
    """The tensors are F32. The last two are further keys for each kind of file."""
    everything = b"".join(tensor.data for tensor in tensors.values())
    for rank in range(ranks):
        if stage == 3:
            own = b""
            for tensor in tensors.values():
                step = -(-tensor.size // 4 // ranks) * 4
                own += tensor.data[rank * step :][:step].ljust(step, b"\0")
        else:
            step = -(-len(everything) // 8 // ranks) * 8
            own = everything[rank * step :][:step]
        key = "fp32_flat_groups" if stage == 3 else "single_partition_of_fp32_groups"
        state = {"zero_stage": Call("a.ZeroStageEnum", (stage,)), "partition_count": ranks}
        state |= {key: [flat(own)], "exp_avg": flat(b"MOMENTUM" * 4)} | (optimizer or {})
        prefix = f"zero_pp_rank_{rank}_mp_rank_{part:02}"
        write(folder / f"{prefix}_optim_states.pt", as_zip({"optimizer_state_dict": state}))
        shapes = [{name: size(tensor.shape) for name, tensor in tensors.items()}]
        state = {"module": {}, "param_shapes": shapes, "global_steps": 9} | (model or {})
        prefix = prefix if stage == 3 else f"mp_rank_{part:02}"
        write(folder / f"{prefix}_model_states.pt", as_zip(state))
    return folder


WRITERS = {
    "dcp": write_dcp,
    "dcp by columns": lambda *given: write_dcp(*given, axis=1),
    "dcp by rank": lambda *given: write_dcp(*given, by_rank=True),
    "dtensors": write_ranks,
    "sharded tensors": lambda *given: write_ranks(*given, share=sharded_tensor),
    "safetensors": write_sharded_safetensors,
    "zero 2": lambda *given: write_zero(*given, stage=2),
    "zero 3": write_zero,
}
