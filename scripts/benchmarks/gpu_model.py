"""The model that is loaded onto a GPU, and the three jobs that are done with it."""

import ctypes
import json
import math
import os
from pathlib import Path
from typing import Any, Literal

import torch

from benchmarks.harness import MIB

Job = Literal["whole", "share", "cast"]

DEVICE = "cuda:0"
# $STFS_GPU_HIDDEN makes the model smaller, for a GPU with less than 24 GiB or for a rehearsal.
HIDDEN = int(os.environ.get("STFS_GPU_HIDDEN", "4096"))
LAYERS, INNER, RANKS = 12, HIDDEN * 7 // 2, 4

# Each tensor's shape, and the axis along which tensor parallelism splits it.
LAYER: dict[str, tuple[tuple[int, ...], int | None]] = {
    "input_layernorm": ((HIDDEN,), None),
    "self_attn.q_proj": ((HIDDEN, HIDDEN), 0),
    "self_attn.k_proj": ((HIDDEN // 4, HIDDEN), 0),
    "self_attn.v_proj": ((HIDDEN // 4, HIDDEN), 0),
    "self_attn.o_proj": ((HIDDEN, HIDDEN), 1),
    "mlp.gate_proj": ((INNER, HIDDEN), 0),
    "mlp.up_proj": ((INNER, HIDDEN), 0),
    "mlp.down_proj": ((HIDDEN, INNER), 1),
}
TENSORS = {f"model.layers.{i}.{n}.weight": t for i in range(LAYERS) for n, t in LAYER.items()}

Tensors = dict[str, Any]


def write_model(path: Path) -> None:
    header, end = {}, 0
    for name, (shape, _) in TENSORS.items():
        offsets = [end, end := end + 2 * math.prod(shape)]
        header[name] = {"dtype": "BF16", "shape": shape, "data_offsets": offsets}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    # Of an odd count, so that no two tensors are alike.
    values = torch.empty(4 * MIB + 1, dtype=torch.bfloat16).normal_(std=0.02)
    noise = ctypes.string_at(values.data_ptr(), values.nbytes)
    with path.open("wb") as file:
        file.write(len(text).to_bytes(8, "little") + text)
        for start in range(0, end, len(noise)):
            file.write(noise[: end - start])


def share_index(name: str) -> tuple[slice, ...]:
    """Rank 1's part."""
    shape, axis = TENSORS[name]
    if axis is None:
        return (slice(None),)
    part = shape[axis] // RANKS
    return (*[slice(None)] * axis, slice(part, 2 * part))


def share_path(name: str) -> str:
    return name + {None: "", 0: f"[1of{RANKS}]", 1: f"[:,1of{RANKS}]"}[TENSORS[name][1]]
