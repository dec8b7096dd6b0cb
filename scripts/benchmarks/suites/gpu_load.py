"""Loading a model onto a real GPU, from the page cache: whole, and as one rank's share."""

import importlib
import json
import math
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from benchmarks.harness import GIB, MIB, Bench, Contestant, report, seconds_of

DEVICE = "cuda:0"
LAYERS, HIDDEN, INNER, RANKS = 12, 4096, 14336, 4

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
    noise = os.urandom(64 * MIB + 1)  # Odd, so that no two tensors are alike.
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


def keep_share(name: str, tensor: Any) -> Any:
    return tensor[share_index(name)].clone(memory_format=torch.contiguous_format)


def with_safetensors(path: Path, is_share: bool) -> Tensors:
    from safetensors import safe_open
    from safetensors.torch import load_file

    if not is_share:
        return dict(load_file(path, device=DEVICE))
    with safe_open(path, "pt", device=DEVICE) as file:
        return {name: file.get_slice(name)[share_index(name)].contiguous() for name in TENSORS}


def with_fastsafetensors(path: Path, is_share: bool) -> Tensors:
    from fastsafetensors import fastsafe_open

    # Its tensors may end with the file, and a copy on the device is cheap.
    with fastsafe_open(filenames=[str(path)], nogds=True, device=DEVICE) as file:
        tensors = ((name, file.get_tensor(name)) for name in TENSORS)
        return {name: keep_share(name, t) if is_share else t.clone() for name, t in tensors}


def with_instanttensor(path: Path, is_share: bool) -> Tensors:
    from instanttensor import safe_open

    with safe_open(str(path), framework="pt", device=0) as file:
        return {name: keep_share(name, t) if is_share else t.clone() for name, t in file.tensors()}


# Each with the ratio that we aim for.
PEERS = {
    "safetensors": (with_safetensors, 5.0),
    "fastsafetensors": (with_fastsafetensors, 1.0),
    "instanttensor": (with_instanttensor, 0.8),
}


def timed(work: Callable[[], object]) -> float:
    """Everyone starts with nothing cached by torch's allocator, and ends when the GPU has."""
    torch.cuda.empty_cache()
    torch.cuda.synchronize()
    return seconds_of(lambda: (work(), torch.cuda.synchronize()))


def pinned_copy(size: int) -> Contestant:
    host = torch.empty(min(size, GIB), dtype=torch.uint8).pin_memory()

    def copy() -> Any:
        device = torch.empty(size, dtype=torch.uint8, device=DEVICE)
        for part in device.split(len(host)):
            part.copy_(host[: len(part)], non_blocking=True)
        return device

    return lambda: timed(copy)


def same_bits(ours: Tensors, theirs: Tensors) -> bool:
    pairs = zip(ours.values(), (theirs[name] for name in TENSORS), strict=True)
    return all(torch.equal(a.view(torch.int16), b.view(torch.int16)) for a, b in pairs)


def measure(bench: Bench, client: Any, source: Path, is_share: bool) -> None:
    paths = [share_path(name) for name in TENSORS] if is_share else None
    with bench.mount(source) as mounted:
        loaded = client.load(mounted.path, DEVICE, paths=paths)
    size, route = sum(tensor.nbytes for tensor in loaded.values()), loaded.report.route
    if loaded.report.reason:
        print(f"The local route was taken: {loaded.report.reason}", file=sys.stderr)

    def ours(starts_worker: bool) -> float:
        with bench.mount(source) as fresh:
            if not starts_worker and route != "local":
                client.worker(fresh.path, action="start")
            return timed(lambda: client.load(fresh.path, DEVICE, paths=paths))

    def peer(load: Callable[[Path, bool], Tensors]) -> Contestant:
        return lambda: timed(lambda: load(source, is_share))

    contestants = {"ours": lambda: ours(False), "cold": lambda: ours(True)}
    contestants["pinned"] = pinned_copy(size)
    for name, (load, _) in PEERS.items():
        try:
            theirs = load(source, is_share)
        except Exception as error:  # Not installed, or not able to run on this machine.
            print(f"Skipped {name}: {error}", file=sys.stderr)
            continue
        if not same_bits(loaded, theirs):
            raise RuntimeError(f"our tensors differ from those of {name}")
        contestants[name] = peer(load)
        del theirs
    del loaded

    times = bench.race(contestants)
    what = f"One rank's share of {RANKS}" if is_share else "A whole model"
    work = f"{what}, {size / GIB:.1f} GiB, {route} to {torch.cuda.get_device_name(DEVICE)}"
    report(work, times["ours"], "a plain pinned copy", times["pinned"], 0.8, size)
    for name, (_, target) in PEERS.items():
        if name in times:
            report("The same", times["ours"], name, times[name], target, size)
    if "safetensors" in times:
        work = "The same, with the start of the worker"
        report(work, times["cold"], "safetensors", times["safetensors"], 1.0, size)


def run(bench: Bench) -> None:
    if not torch.cuda.is_available() or not (bench.build / "libsafetensors_fs.so").exists():
        print("Skipped gpu_load: it needs a GPU, and a build with CUDA.", file=sys.stderr)
        return
    sys.path.insert(0, str(bench.build / "python"))
    client = importlib.import_module("safetensors_fs")
    source = bench.folder / "decoder.safetensors"
    write_model(source)
    for is_share in (False, True):
        measure(bench, client, source, is_share)
    source.unlink()
