"""A whole model as torch tensors."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from safetensors_fs._arrays import TORCH_DTYPES, Memory
from safetensors_fs._calls import Info, Report, Route, copy_to_memory, info
from safetensors_fs._listing import list_tensors

# Each allocation costs the daemon a handle to open, so tensors share a few large ones.
_ARENA_SIZE = 1 << 30
_ALIGNMENT = 256


class Weights(dict[str, Any]):
    """A dictionary of torch tensors, which also tells how they came."""

    report: Report


def load(
    folder: str | os.PathLike[str],
    device: Any = "cuda",
    *,
    paths: Iterable[str] | None = None,
    route: Route = "auto",
) -> Weights:
    """Every tensor below `folder` by its name, or else the tensors and views of `paths` by path.

    The tensors are views of a few large allocations, each of which lives as long as any of its
    tensors. Where torch has no such dtype, a tensor is its bytes, as one axis of uint8.
    """
    import torch

    device = torch.device(device)
    if device.type != "cuda":
        raise ValueError(f"the device should be a CUDA device, not {device}")
    if paths is None:
        files = list_tensors(Path(folder))
    else:
        files = {path: (path, info(Path(folder, path))) for path in paths}

    weights, targets = Weights(), []
    for offsets, size in _arenas({name: facts.size for name, (_, facts) in files.items()}):
        arena = torch.empty(size, dtype=torch.uint8, device=device)
        for name, offset in offsets.items():
            path, facts = files[name]
            weights[name] = _view(torch, arena[offset : offset + facts.size], facts)
            targets.append((path, Memory(arena.data_ptr() + offset, facts.size, facts.dtype)))
    weights.report = copy_to_memory(folder, targets, route)
    return weights


def _arenas(sizes: dict[str, int]) -> Iterator[tuple[dict[str, int], int]]:
    """For each arena, the offsets of its tensors and its size."""
    offsets: dict[str, int] = {}
    end = 0
    for name, size in sizes.items():
        if end > 0 and end + size > _ARENA_SIZE:
            yield offsets, end
            offsets, end = {}, 0
        offsets[name] = end
        end += size + -size % _ALIGNMENT
    if offsets:
        yield offsets, end


def _view(torch: Any, data: Any, facts: Info) -> Any:
    dtype = getattr(torch, TORCH_DTYPES.get(facts.dtype, ""), None)
    shape = facts.shape
    if facts.dtype == "F4":  # Torch counts pairs.
        if shape[-1] % 2:
            return data
        shape = (*shape[:-1], shape[-1] // 2)
    return data if dtype is None else data.view(dtype).view(shape)
