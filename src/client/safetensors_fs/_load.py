"""A whole model as torch tensors."""

import collections
import contextlib
import os
from collections.abc import Iterable, Iterator
from typing import Any

from safetensors_fs._arrays import TORCH_DTYPES, Memory
from safetensors_fs._calls import Info, Report, Route, open_model
from safetensors_fs._listing import list_model

_SEGMENT_SIZE = 1 << 30
_LARGEST_SMALL = 1 << 20  # Torch keeps allocations up to this size apart from the others.
_ALIGNMENT = 512
_NO_LIMIT = -1


class Weights(dict[str, Any]):
    """A dictionary of torch tensors, which also tells how they came."""

    report: Report

    def __reduce__(self) -> tuple[Any, ...]:
        """It is saved as a state_dict is. By default torch.load refuses even a call of `dict`."""
        return collections.OrderedDict, (), None, None, iter(self.items())


def load(
    folder: str | os.PathLike[str],
    device: Any = "cuda",
    *,
    paths: Iterable[str] | None = None,
    route: Route = "auto",
    options: str = "",
) -> Weights:
    """Every tensor of a mounted folder or a SOURCE by its name, or else those of `paths` by path.

    Each has memory of its own. Where torch has no such dtype, a tensor is its bytes, as one axis of
    uint8.
    """
    import torch

    device = torch.device(device)
    if device.type != "cuda":
        raise ValueError(f"the device should be a CUDA device, not {device}")
    with open_model(folder, options) as model:
        files = list_model(model) if paths is None else {p: (p, model.info(p)) for p in paths}
        weights, targets = Weights(), []
        cuts_segments = _cuts_segments(torch)
        for names, size in _groups({name: facts.size for name, (_, facts) in files.items()}):
            if cuts_segments:
                _reserve_segment(torch, size, device)
            for name in names:
                path, facts = files[name]
                data = torch.empty(facts.size, dtype=torch.uint8, device=device)
                weights[name] = _view(torch, data, facts).detach()
                targets.append((path, Memory(data.data_ptr(), facts.size, facts.dtype)))
        weights.report = model.copy(targets, route)
    return weights


def _cuts_segments(torch: Any) -> bool:
    """Whether torch would cut tensors out of a dropped segment of their total size, and use it up.

    Under max_split_size_mb it leaves a large segment whole, and under roundup_power2_divisions the
    sizes do not add up. Only a snapshot has the settings of the moment: the environment and
    `memory_stats` miss a change at run time. Where torch does not tell, the answer is no.
    """
    try:
        if torch.cuda.get_allocator_backend() != "native":
            return False
        settings = torch.cuda.memory._snapshot()["allocator_settings"]
        is_rounding = any(settings["roundup_power2_divisions"].values())
        return settings["max_split_size"] == _NO_LIMIT and not is_rounding
    except (AttributeError, KeyError, RuntimeError):
        return False


def _reserve_segment(torch: Any, size: int, device: Any) -> None:
    """Leaves one free segment in torch's cache, for the next tensors to be cut from.

    Each of the driver's allocations costs a call, and a handle for the daemon to open.
    """
    # The tensors may still fit one by one, into gaps in the segments that torch already has.
    with contextlib.suppress(torch.cuda.OutOfMemoryError):
        torch.empty(size, dtype=torch.uint8, device=device)


def _groups(sizes: dict[str, int]) -> Iterator[tuple[list[str], int]]:
    """Neighbouring tensors, and the size of a segment that holds the large ones among them."""
    names: list[str] = []
    total = 0
    for name, size in sizes.items():
        room = size + -size % _ALIGNMENT if size > _LARGEST_SMALL else 0
        if total > 0 and total + room > _SEGMENT_SIZE:
            yield names, total
            names, total = [], 0
        names.append(name)
        total += room
    yield names, total


def _view(torch: Any, data: Any, facts: Info) -> Any:
    dtype = getattr(torch, TORCH_DTYPES.get(facts.dtype, ""), None)
    shape = facts.shape
    if facts.dtype == "F4":  # Torch counts pairs.
        if shape[-1] % 2:
            return data
        shape = (*shape[:-1], shape[-1] // 2)
    return data if dtype is None else data.view(dtype).view(shape)
