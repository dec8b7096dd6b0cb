"""Other loaders, each with its best settings for a file in the page cache.

Usage: python -m benchmarks.gpu_peers FILE PEER     (it tries one, in a process that may crash)
"""

import math
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from benchmarks.gpu_model import DEVICE, TENSORS, Job, Tensors, share_index


def finish(job: Job, name: str, tensor: Any, is_borrowed: bool = False) -> Any:
    """What a job needs of a whole tensor on the GPU. A borrowed one is copied once at most."""
    if job == "share":
        return tensor[share_index(name)].clone(memory_format=torch.contiguous_format)
    if job == "cast":
        return tensor.to(torch.float16)
    return tensor.clone() if is_borrowed else tensor


def reference_of(path: Path, job: Job) -> Tensors:
    """With torch alone. The tensors lie in order, at the end of the file."""
    data = torch.from_file(str(path), size=path.stat().st_size, dtype=torch.uint8)
    sizes = [2 * math.prod(shape) for shape, _ in TENSORS.values()]
    return {
        name: finish(job, name, part.to(DEVICE, copy=True).view(torch.bfloat16).view(shape))
        for (name, (shape, _)), part in zip(TENSORS.items(), data[-sum(sizes) :].split(sizes))
    }


def with_safetensors(path: Path, job: Job) -> Tensors:
    from safetensors import safe_open
    from safetensors.torch import load_file

    if job == "whole":
        return dict(load_file(path, device=DEVICE))
    with safe_open(path, "pt", device=DEVICE) as file:
        if job == "cast":
            return {name: finish(job, name, file.get_tensor(name)) for name in TENSORS}
        return {name: file.get_slice(name)[share_index(name)].contiguous() for name in TENSORS}


def with_fastsafetensors(path: Path, job: Job) -> Tensors:
    from fastsafetensors import fastsafe_open

    # GPUDirect Storage would bypass the page cache. Its tensors outlive the file.
    with fastsafe_open(filenames=[str(path)], nogds=True, device=DEVICE) as file:
        return {name: finish(job, name, file.get_tensor(name)) for name in TENSORS}


def with_instanttensor(path: Path, job: Job) -> Tensors:
    from instanttensor import BackendPolicy, safe_open

    # By default it would use O_DIRECT, and copy each tensor out of its ring before we do.
    with safe_open(str(path), "pt", DEVICE, backend=BackendPolicy.BUFFERED, copy=False) as file:
        return {name: finish(job, name, t, is_borrowed=True) for name, t in file.tensors()}


def with_runai(path: Path, job: Job) -> Tensors:
    from runai_model_streamer import SafetensorsStreamer

    tensors = {}
    with SafetensorsStreamer() as streamer:
        streamer.stream_file(str(path), owned=False)
        for name, tensor in streamer.get_tensors():
            part = tensor[share_index(name)] if job == "share" else tensor
            moved = part.to(DEVICE, copy=True)
            tensors[name] = moved.to(torch.float16) if job == "cast" else moved
    return tensors


PEERS: dict[str, Callable[[Path, Job], Tensors]] = {
    "safetensors": with_safetensors,
    "fastsafetensors": with_fastsafetensors,
    "InstantTensor": with_instanttensor,
    "Run:ai streamer": with_runai,
}

if __name__ == "__main__":
    PEERS[sys.argv[2]](Path(sys.argv[1]), "share")
